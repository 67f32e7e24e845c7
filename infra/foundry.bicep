metadata description = 'The Foundry account, which does the job of a hub, with its model, project and connections.'

@description('Unique part of every name.')
@minLength(13)
param token string

@description('Region.')
param location string

@description('Model to deploy, and the name of its deployment.')
param modelName string

@description('Its version. Empty takes the default of the region.')
param modelVersion string

@description('Deployment type.')
param modelSku string

@description('Thousands of tokens a minute.')
param modelCapacity int

@description('Application Insights component for traces.')
param insightsName string

@description('Name of a connection that holds an API key. Empty makes none.')
param apiConnectionName string

@description('Name of the key.')
param apiKeyName string

@description('The key.')
@secure()
param apiKey string

resource insights 'Microsoft.Insights/components@2020-02-02' existing = { name: insightsName }

resource account 'Microsoft.CognitiveServices/accounts@2025-12-01' = {
  name: 'aif-${token}'
  location: location
  kind: 'AIServices'
  sku: { name: 'S0' }
  identity: { type: 'SystemAssigned' }
  properties: {
    allowProjectManagement: true
    customSubDomainName: 'aif-${token}'
    publicNetworkAccess: 'Enabled'
    disableLocalAuth: true
  }
}

// Two writes at once under one account fail with 409, so each child waits for the one above it.
resource model 'Microsoft.CognitiveServices/accounts/deployments@2025-12-01' = {
  parent: account
  name: modelName
  sku: { name: modelSku, capacity: modelCapacity }
  properties: {
    model: { format: 'OpenAI', name: modelName, version: empty(modelVersion) ? null : modelVersion }
    versionUpgradeOption: 'OnceCurrentVersionExpired'
  }
}

resource project 'Microsoft.CognitiveServices/accounts/projects@2025-12-01' = {
  parent: account
  name: 'agents'
  location: location
  identity: { type: 'SystemAssigned' }
  properties: {}
  dependsOn: [model]
}

resource tracing 'Microsoft.CognitiveServices/accounts/projects/connections@2025-12-01' = {
  parent: project
  name: 'app-insights'
  properties: {
    category: 'AppInsights'
    authType: 'ApiKey'
    target: insights.id
    credentials: { key: insights.properties.ConnectionString }
    metadata: { ApiType: 'Azure', ResourceId: insights.id }
  }
}

resource apiConnection 'Microsoft.CognitiveServices/accounts/projects/connections@2025-12-01' = if (!empty(apiConnectionName)) {
  parent: project
  // ARM checks the name of a resource even when it does not deploy it.
  name: empty(apiConnectionName) ? 'unused' : apiConnectionName
  properties: {
    category: 'CustomKeys'
    authType: 'CustomKeys'
    target: '_'
    credentials: { keys: { '${apiKeyName}': apiKey } }
  }
  dependsOn: [tracing]
}

@description('Name of the account.')
output accountName string = account.name

@description('Endpoint of the project.')
output projectEndpoint string = project.properties.endpoints['AI Foundry API']

@description('Object id of the identity of the project.')
output projectPrincipalId string = project.identity.principalId
