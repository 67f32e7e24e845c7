# Runs on the emulator, so it needs no Azure account.
name: Checks
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv run --group lint ruff check
      - run: uv run --group lint mypy
      - run: uv run --group lint lint-imports
      - run: uv run agents check
      - run: uv run pytest
      - run: uv run scripts/smoke_test.py --local
