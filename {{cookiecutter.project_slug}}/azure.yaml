name: "foundry-agents-project"
requiredVersions:
  azd: ">=1.25.6"

services:
  api:
    project: api
    host: function
    language: python
    condition: ${DEPLOY_API=true}
  agents:
    project: .
    host: function
    language: python
    condition: ${DEPLOY_AGENT_HOST=false}
    hooks:
      prepackage:
        run: uv export --quiet --no-dev --extra durable --no-editable --no-hashes --no-header --output-file requirements.txt

# One line each and no `shell`, so that they run alike under sh and PowerShell.
hooks:
  preprovision:
    run: uv run scripts/preflight.py
    interactive: true
  postprovision:
    run: uv run scripts/postprovision.py
    interactive: true

# The postprovision hook deploys, so `azd up` must not deploy a second time.
workflows:
  up:
    steps:
      - azd: provision

pipeline:
  variables:
    - AZURE_MODEL_NAME
    - AZURE_MODEL_VERSION
    - AZURE_MODEL_SKU
    - AZURE_MODEL_CAPACITY
    - DEPLOY_API
    - WEATHER_API_URL
    - DEPLOY_AGENT_HOST
    - DEPLOY_CLASSIC_HUB
    - ASSIGN_ROLES
    - API_CONNECTION_NAME
    - API_CONNECTION_KEY_NAME
  secrets:
    - API_CONNECTION_KEY
