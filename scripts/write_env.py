"""Write .env, for Azure or for the emulator. See --help."""

from foundry_agents.cli.azure import write_env

if __name__ == "__main__":
    write_env()
