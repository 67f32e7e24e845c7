metadata description = 'Every role assignment. Each is named after its scope, principal and role, so provisioning again changes none.'

@description('Whether to assign the roles, or only to list them.')
param assign bool

@description('Object id of the person or CI principal.')
param principalId string

@description('Kind of that principal.')
param principalType string

@description('Object id of the identity of the project.')
param projectPrincipalId string

@description('Name of the Foundry account.')
param accountName string

@description('Name of the Application Insights component.')
param insightsName string

@description('The `app` output of each function app.')
param apps array

@description('Whether there is a classic hub.')
param hasClassicHub bool

var roles = {
  foundryUser: '53ca6127-db72-4b80-b1b0-d745d6d5456d'
  azureAiDeveloper: '64702f94-c441-49e6-a78b-ef80e0188fee'
  logAnalyticsReader: '73c42c96-874c-492b-b04d-ab87d138a893'
  monitoringMetricsPublisher: '3913510d-42f4-4e42-8a64-420c390055eb'
  storageBlobDataContributor: 'ba92f5b4-2d11-453d-a403-e96b0029c9fe'
  storageBlobDataOwner: 'b7e6dc6d-f1e8-4753-8033-0f276bb0955b'
  storageQueueDataContributor: '974c5e8b-45b9-4653-ba55-5f855dd0fb88'
  storageTableDataContributor: '0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3'
}
var durableRoles = [roles.storageQueueDataContributor, roles.storageTableDataContributor]
var hubRoles = hasClassicHub ? [roles.azureAiDeveloper, roles.storageBlobDataContributor] : []

func grant(scope string, id string, kind string, role string) object => { scope: scope, principalId: id, principalType: kind, role: role }

func properties(given object) object => {
  principalId: given.principalId
  principalType: given.principalType
  roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', given.role)
}

var onAccount = concat(
  [grant(account.id, principalId, principalType, roles.foundryUser)],
  [grant(account.id, projectPrincipalId, 'ServicePrincipal', roles.foundryUser)],
  map(filter(apps, app => app.runsAgents), app => grant(account.id, app.principalId, 'ServicePrincipal', roles.foundryUser))
)
var onInsights = concat(
  [grant(insights.id, principalId, principalType, roles.logAnalyticsReader)],
  map(apps, app => grant(insights.id, app.principalId, 'ServicePrincipal', roles.monitoringMetricsPublisher))
)
var onStorage = flatten(map(
  apps,
  app =>
    map(
      concat([roles.storageBlobDataOwner], app.runsAgents ? durableRoles : []),
      role => grant(resourceId('Microsoft.Storage/storageAccounts', app.storageName), app.principalId, 'ServicePrincipal', role)
    )
))
var onGroup = map(hubRoles, role => grant(resourceGroup().id, principalId, principalType, role))

resource account 'Microsoft.CognitiveServices/accounts@2025-12-01' existing = { name: accountName }

resource insights 'Microsoft.Insights/components@2020-02-02' existing = { name: insightsName }

resource storages 'Microsoft.Storage/storageAccounts@2023-05-01' existing = [for app in apps: { name: app.storageName }]

resource accountRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [for it in onAccount: if (assign) {
  scope: account
  name: guid(it.scope, it.principalId, it.role)
  properties: properties(it)
}]

resource insightsRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [for it in onInsights: if (assign) {
  scope: insights
  name: guid(it.scope, it.principalId, it.role)
  properties: properties(it)
}]

resource storageRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [for it in onStorage: if (assign) {
  scope: storages[indexOf(map(apps, app => app.principalId), it.principalId)]
  name: guid(it.scope, it.principalId, it.role)
  properties: properties(it)
}]

resource groupRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [for it in onGroup: if (assign) {
  name: guid(it.scope, it.principalId, it.role)
  properties: properties(it)
}]

@description('Each role, with its principal and scope.')
output grants array = concat(onAccount, onInsights, onStorage, onGroup)
