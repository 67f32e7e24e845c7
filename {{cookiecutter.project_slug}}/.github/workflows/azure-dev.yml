# Provisions Azure and runs the smoke test there, on demand. `azd pipeline config` sets up its sign-in.
name: Azure
on: workflow_dispatch
permissions:
  id-token: write
  contents: read
concurrency: azure
jobs:
  provision:
    runs-on: ubuntu-latest
    env:
      AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
      AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
      AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      AZURE_ENV_NAME: ${{ vars.AZURE_ENV_NAME }}
      AZURE_LOCATION: ${{ vars.AZURE_LOCATION }}
      AZURE_MODEL_NAME: ${{ vars.AZURE_MODEL_NAME }}
      AZURE_MODEL_VERSION: ${{ vars.AZURE_MODEL_VERSION }}
      AZURE_MODEL_SKU: ${{ vars.AZURE_MODEL_SKU }}
      AZURE_MODEL_CAPACITY: ${{ vars.AZURE_MODEL_CAPACITY }}
      DEPLOY_API: ${{ vars.DEPLOY_API }}
      WEATHER_API_URL: ${{ vars.WEATHER_API_URL }}
      DEPLOY_AGENT_HOST: ${{ vars.DEPLOY_AGENT_HOST }}
      DEPLOY_CLASSIC_HUB: ${{ vars.DEPLOY_CLASSIC_HUB }}
      ASSIGN_ROLES: ${{ vars.ASSIGN_ROLES }}
      API_CONNECTION_NAME: ${{ vars.API_CONNECTION_NAME }}
      API_CONNECTION_KEY_NAME: ${{ vars.API_CONNECTION_KEY_NAME }}
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - uses: Azure/setup-azd@v2
      - run: >-
          azd auth login --client-id "$AZURE_CLIENT_ID" --tenant-id "$AZURE_TENANT_ID"
          --federated-credential-provider github
      - run: azd provision --no-prompt
        env:
          API_CONNECTION_KEY: ${{ secrets.API_CONNECTION_KEY }}
      - run: uv run scripts/smoke_test.py
