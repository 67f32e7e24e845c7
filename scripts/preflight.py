"""Check a subscription before `azd provision`. See --help."""

from foundry_agents.cli.azure import preflight

if __name__ == "__main__":
    preflight()
