metadata description = 'A Foundry project with its models. main.parameters.json holds the defaults.'
targetScope = 'subscription'

import { principalKind, roleGrant } from 'shared.bicep'

@description('Name of the azd environment.')
@minLength(1)
@maxLength(64)
param environmentName string

// azd takes the deployment's own location from the answer to this prompt. A default in
// main.parameters.json would skip the prompt, and leave that location empty.
@description('Region for everything. eastus2 and swedencentral have every agent tool.')
@metadata({ azd: { type: 'location', default: 'eastus2' } })
param location string

@description('Changes every resource name. The hooks keep it while the group exists, then renew it.')
param nameSalt string = ''

// They become tags of the group, so none may be a secret.
@description('Settings without which provisioning changes what exists. The preflight asks for them.')
param sharedSettings { *: string } = {}

@description('Object id of the person or CI principal who provisions.')
param principalId string

@description('Kind of that principal.')
param principalType principalKind

// Models

@description('Model that agents use by default. The deployment gets the same name.')
param modelName string

@description('Its version. Empty takes the one in models.json, or else the default of the region.')
param modelVersion string = ''

@description('Deployment type, such as GlobalStandard or DataZoneStandard.')
param modelSku string

@description('Thousands of tokens a minute.')
@minValue(1)
param modelCapacity int

@description('Further models to deploy.')
param extraModels extraModel[] = []

// Apps

@description('Whether to host the API in api/.')
param deployApi bool

@description('Address of that API, if it is not hosted here.')
param weatherApiUrl string = ''

@description('Whether to host function_app.py.')
param deployAgentHost bool

@description('Whether to host the chat app.')
param deployChat bool

@description('Size of its App Service plan.')
param chatSku string

@description('Client id of its app registration. While it is empty, the app lets nobody in.')
param chatClientId string = ''

@description('Scope of an API that its agents call as the user. Empty keeps no token of a user.')
param chatApiScope string = ''

@description('Whether to add a classic hub and hub project. Agents do not run there.')
param deployClassicHub bool

// Roles and connections

@description('Whether to assign roles. If not, they are only listed, for an administrator.')
param assignRoles bool

@description('Whether Foundry sends its own traces, which may hold prompts, to App Insights.')
param connectFoundryTraces bool

@description('Resource id of an AI Search service of yours. Empty makes no connection.')
param searchServiceId string = ''

@description('Name of a project connection for an API of your own. Empty makes none.')
param apiConnectionName string = ''

@description('Name of its key, as the apiKey scheme of the OpenAPI document gives it.')
param apiKeyName string

@description('Its key.')
@secure()
param apiKey string = ''

@description('Further connections. Each name holds the names and values of its keys.')
@secure()
param extraApiKeys { *: { *: string } } = {}

// The private network

@description('Subnet for private endpoints to Foundry and all storage. Empty leaves them public.')
param privateEndpointSubnetId string = ''

@description('Resource id of the group that has the private DNS zones. Empty makes them.')
param privateDnsGroupId string = ''

@description('Subnet through which Foundry calls tools. An account cannot gain or change it.')
param agentSubnetId string = ''

@description('Whether to give the project a capability host, which that subnet may need.')
param deployCapabilityHost bool

@description('Subnet through which the Function Apps call out.')
param appSubnetId string = ''

@description('Subnet through which the chat app reaches private addresses.')
param chatSubnetId string = ''

// Guardrails, alerts and the budget

@description('Whether every deployment gets a content policy with prompt shields.')
param strictGuardrails bool

@description('Who gets alerts. Empty makes no alert and no audit log.')
param alertEmail string = ''

@description('Cost a month at which to warn. 0 makes no budget.')
@minValue(0)
param monthlyBudget int

@description('Start of the budget that exists, which the preflight finds. Empty starts this month.')
param budgetStartDate string = ''

// Names come from this token alone, so no environment name can make one invalid or too long.
var token = uniqueString(subscription().id, '${environmentName}${nameSalt}', location)
var apiUrl = deployApi ? api!.outputs.url : weatherApiUrl
var apps = concat(
  deployApi ? [api!.outputs.app] : [],
  deployAgentHost ? [agentHost!.outputs.app] : []
)
var agentRunners = concat(
  deployAgentHost ? [agentHost!.outputs.app.principalId] : [],
  deployChat ? [chat!.outputs.principalId] : []
)
var agentSettings = {
  FOUNDRY_PROJECT_ENDPOINT: foundry.outputs.projectEndpoint
  FOUNDRY_MODEL_NAME: modelName
  STATE_STORE_URL: stateStore.outputs.url
  WEATHER_API_URL: apiUrl
}
var project = '${foundry.outputs.accountName}/${foundry.outputs.projectName}'
var isPrivate = !empty(privateEndpointSubnetId)
var knownVersions = loadJsonContent('models.json')
var defaultModel = {
  name: modelName
  version: empty(modelVersion) ? null : modelVersion
  sku: modelSku
  capacity: modelCapacity
}
var models = map([defaultModel, ...filter(extraModels, extra => extra.name != modelName)], it => {
  name: it.name
  format: it.?format ?? 'OpenAI'
  version: it.?version ?? knownVersions[?it.name] ?? ''
  sku: it.?sku ?? modelSku
  capacity: it.?capacity ?? modelCapacity
})
var firstApiKey = empty(apiConnectionName)
  ? {}
  : { '${apiConnectionName}': { '${apiKeyName}': apiKey } }
// Tags show in cost reports, where no email address belongs.
var shownSettings = { ...sharedSettings, ALERT_EMAIL: empty(alertEmail) ? '' : '(not shown)' }
var settingTags = shallowMerge(map(filter(items(shownSettings), it => !empty(it.value)), it => {
  'setting-${it.key}': length(it.value) > 256 ? '(not shown)' : it.value // the most that a tag takes
}))
var hasSearch = !empty(searchServiceId)
// ARM works out the scope of a module even when it does not deploy it.
var searchIdParts = split(hasSearch ? searchServiceId : '${group.id}/providers/a/b/none', '/')

// What every environment has

resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: { 'azd-env-name': environmentName, 'name-salt': nameSalt, ...settingTags }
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
    models: models
    insightsName: monitoring.outputs.name
    connectTraces: connectFoundryTraces
    searchServiceId: searchServiceId
    apiKeys: { ...extraApiKeys, ...firstApiKey }
    isPrivate: isPrivate
    agentSubnetId: agentSubnetId
    strictGuardrails: strictGuardrails
  }
}

module stateStore 'state-store.bicep' = {
  name: 'state-store'
  scope: group
  params: { token: token, location: location, project: project, isPrivate: isPrivate }
}

// The switches. That for guardrails is in foundry.bicep, as the models must wait for it.

module api 'function-app.bicep' = if (deployApi) {
  name: 'api'
  scope: group
  params: {
    service: 'api'
    token: token
    location: location
    python: '3.12'
    insightsName: monitoring.outputs.name
    isPrivate: isPrivate
    subnetId: appSubnetId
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
    isPrivate: isPrivate
    subnetId: appSubnetId
    runsAgents: true
    settings: agentSettings
  }
}

module chat 'chat.bicep' = if (deployChat) {
  name: 'chat'
  scope: group
  params: {
    token: token
    location: location
    sku: chatSku
    clientId: chatClientId
    apiScope: chatApiScope
    subnetId: chatSubnetId
    insightsName: monitoring.outputs.name
    settings: agentSettings
  }
}

module classicHub 'classic-hub.bicep' = if (deployClassicHub) {
  name: 'classic-hub'
  scope: group
  params: {
    token: token
    location: location
    accountName: foundry.outputs.accountName
    isPrivate: isPrivate
  }
}

module privateEndpoints 'private-endpoints.bicep' = if (isPrivate) {
  name: 'private-endpoints'
  scope: group
  params: {
    location: location
    subnetId: privateEndpointSubnetId
    clientSubnetIds: [agentSubnetId, appSubnetId, chatSubnetId]
    zonesGroupId: privateDnsGroupId
    targets: concat(
      foundry.outputs.targets,
      stateStore.outputs.targets,
      deployApi ? api!.outputs.targets : [],
      deployAgentHost ? agentHost!.outputs.targets : [],
      deployClassicHub ? classicHub!.outputs.targets : []
    )
  }
}

module capabilityHost 'capability-host.bicep' = if (deployCapabilityHost) {
  name: 'capability-host'
  scope: group
  params: { project: project }
  dependsOn: [privateEndpoints]
}

module alerts 'alerts.bicep' = if (!empty(alertEmail)) {
  name: 'alerts'
  scope: group
  params: {
    token: token
    location: location
    email: alertEmail
    accountName: foundry.outputs.accountName
    insightsName: monitoring.outputs.name
  }
}

module budget 'budget.bicep' = if (monthlyBudget > 0) {
  name: 'budget'
  scope: group
  params: { amount: monthlyBudget, startDate: budgetStartDate, email: alertEmail }
}

// Roles

module roles 'roles.bicep' = {
  name: 'roles'
  scope: group
  params: {
    assign: assignRoles
    principalId: principalId
    principalType: principalType
    projectPrincipalId: foundry.outputs.projectPrincipalId
    accountName: foundry.outputs.accountName
    projectName: foundry.outputs.projectName
    insightsName: monitoring.outputs.name
    storeContainerName: stateStore.outputs.containerName
    apps: apps
    agentRunners: agentRunners
    hub: deployClassicHub ? classicHub!.outputs.names : null
  }
}

// Other environments may use the same service, so the deployment's name is this one's own.
module searchRoles 'search-roles.bicep' = if (hasSearch) {
  name: 'search-roles-${token}'
  scope: resourceGroup(searchIdParts[2], searchIdParts[4])
  params: {
    assign: assignRoles
    serviceName: searchIdParts[8]
    projectPrincipalId: foundry.outputs.projectPrincipalId
  }
}

@description('Where azd looks for the services.')
output AZURE_RESOURCE_GROUP string = group.name

@description('Tenant to sign in to.')
output AZURE_TENANT_ID string = tenant().tenantId

@description('Endpoint of the project.')
output FOUNDRY_PROJECT_ENDPOINT string = foundry.outputs.projectEndpoint

@description('Resource id of the project.')
output FOUNDRY_PROJECT_ID string = foundry.outputs.projectId

@description('Name of the default model deployment.')
output FOUNDRY_MODEL_NAME string = modelName

@description('Address of the state store.')
output STATE_STORE_URL string = stateStore.outputs.url

@description('Address of the API. Empty if there is none.')
output WEATHER_API_URL string = apiUrl

@description('Address of the Function App of the agents. Empty if there is none.')
output AGENT_HOST_URL string = deployAgentHost ? agentHost!.outputs.url : ''

@description('Address of the chat app. Empty if there is none.')
output CHAT_URL string = deployChat ? chat!.outputs.url : ''

@description('Object id of its identity, which its app registration trusts.')
output CHAT_PRINCIPAL_ID string = deployChat ? chat!.outputs.principalId : ''

@description('Where the traces of your own code go.')
output APPLICATIONINSIGHTS_CONNECTION_STRING string = monitoring.outputs.connectionString

@description('Every role that the project needs, whether or not it was assigned.')
output ROLE_ASSIGNMENTS roleGrant[] = concat(
  roles.outputs.grants,
  hasSearch ? searchRoles!.outputs.grants : []
)

@description('A further model. Without a SKU or a capacity, it takes that of the default model.')
@sealed()
type extraModel = { name: string, format: string?, version: string?, sku: string?, capacity: int? }
