metadata description = 'A Foundry project with a model, tracing and the weather API. main.parameters.json holds the defaults.'
targetScope = 'subscription'

@description('Name of the azd environment.')
@minLength(1)
@maxLength(64)
param environmentName string

@description('Region for everything. eastus2 and swedencentral have every agent tool.')
@metadata({ azd: { type: 'location' } })
param location string

@description('Object id of the person or CI principal who provisions.')
param principalId string

@description('Kind of that principal.')
param principalType 'User' | 'ServicePrincipal'

@description('Model to deploy. The deployment gets the same name.')
param modelName string

@description('Its version. Empty takes the one in models.json, or else the default of the region.')
param modelVersion string = ''

@description('Deployment type, such as GlobalStandard or DataZoneStandard.')
param modelSku string

@description('Thousands of tokens a minute.')
@minValue(1)
param modelCapacity int

@description('Whether to host the weather API.')
param deployApi bool

@description('Address of the weather API, if it is not hosted here.')
param weatherApiUrl string = ''

@description('Whether to host function_app.py.')
param deployAgentHost bool

@description('Whether to add a classic hub and hub project. Agents do not run there.')
param deployClassicHub bool

@description('Whether to assign roles. If not, they are only listed, for an administrator.')
param assignRoles bool

@description('Name of a project connection for an API of your own. Empty makes none.')
param apiConnectionName string = ''

@description('Name of its key, as the apiKey scheme of the OpenAPI document gives it.')
param apiKeyName string

@description('Its key.')
@secure()
param apiKey string = ''

// Names come from this token alone, so no environment name can make one invalid or too long.
var token = uniqueString(subscription().id, environmentName, location)
var knownVersions = loadJsonContent('models.json')
var apiUrl = deployApi ? api!.outputs.url : weatherApiUrl

resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: { 'azd-env-name': environmentName }
}

module monitoring 'monitoring.bicep' = {
  name: 'monitoring'
  scope: group
  params: { token: token, location: location }
}

module foundry 'foundry.bicep' = {
  name: 'foundry'
  scope: group
  params: {
    token: token
    location: location
    modelName: modelName
    modelVersion: empty(modelVersion) ? (knownVersions[?modelName] ?? '') : modelVersion
    modelSku: modelSku
    modelCapacity: modelCapacity
    insightsName: monitoring.outputs.name
    apiConnectionName: apiConnectionName
    apiKeyName: apiKeyName
    apiKey: apiKey
  }
}

module api 'function-app.bicep' = if (deployApi) {
  name: 'api'
  scope: group
  params: {
    service: 'api'
    token: token
    location: location
    python: '3.12'
    insightsName: monitoring.outputs.name
  }
}

module agentHost 'function-app.bicep' = if (deployAgentHost) {
  name: 'agents'
  scope: group
  params: {
    service: 'agents'
    token: token
    location: location
    python: '3.13'
    insightsName: monitoring.outputs.name
    runsAgents: true
    settings: {
      FOUNDRY_PROJECT_ENDPOINT: foundry.outputs.projectEndpoint
      FOUNDRY_MODEL_NAME: modelName
      WEATHER_API_URL: apiUrl
    }
  }
}

module classicHub 'classic-hub.bicep' = if (deployClassicHub) {
  name: 'classic-hub'
  scope: group
  params: { token: token, location: location, accountName: foundry.outputs.accountName }
}

module roles 'roles.bicep' = {
  name: 'roles'
  scope: group
  params: {
    assign: assignRoles
    principalId: principalId
    principalType: principalType
    projectPrincipalId: foundry.outputs.projectPrincipalId
    accountName: foundry.outputs.accountName
    insightsName: monitoring.outputs.name
    apps: concat(deployApi ? [api!.outputs.app] : [], deployAgentHost ? [agentHost!.outputs.app] : [])
    hasClassicHub: deployClassicHub
  }
}

@description('Where azd looks for the services.')
output AZURE_RESOURCE_GROUP string = group.name

@description('Tenant to sign in to.')
output AZURE_TENANT_ID string = tenant().tenantId

@description('Endpoint of the project.')
output FOUNDRY_PROJECT_ENDPOINT string = foundry.outputs.projectEndpoint

@description('Name of the model deployment.')
output FOUNDRY_MODEL_NAME string = modelName

@description('Address of the weather API. Empty if there is none.')
output WEATHER_API_URL string = apiUrl

@description('Address of the agent host. Empty if there is none.')
output AGENT_HOST_URL string = deployAgentHost ? agentHost!.outputs.url : ''

@description('Where traces go.')
output APPLICATIONINSIGHTS_CONNECTION_STRING string = monitoring.outputs.connectionString

@description('Every role that the project needs, whether or not it was assigned.')
output ROLE_ASSIGNMENTS array = roles.outputs.grants
