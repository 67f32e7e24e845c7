"""Run the cases in checks/. See --help."""

from foundry_agents.cli.smoke import smoke_test

if __name__ == "__main__":
    smoke_test()
