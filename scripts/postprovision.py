"""Finish what `azd provision` began. See --help."""

from foundry_agents.cli.azure import postprovision

if __name__ == "__main__":
    postprovision()
