"""The chat app's registration in Microsoft Entra, through Microsoft Graph.

It is no part of the Bicep, since an identity that may provision has no rights in Entra.
"""

import asyncio
import hashlib
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from azure.core import AsyncPipelineClient
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest

from ..client.credentials import credential
from ..client.failures import translated
from ..errors import ProjectError, RunError
from ..json_values import Json
from ..project import Project
from ..settings import TENANT, read_settings
from ..tools.approval import ApprovalEntry
from .parameters import SUBSCRIPTION, read_parameters, require_good_settings
from .programs import ENV_NAME, azd_values, set_value

PUBLIC_CLOUD = "https://graph.microsoft.com"
CLIENT_ID = "CHAT_CLIENT_ID"
NO_GROUP = "Chat.User"  # Entra lets a person in only through a role
ROLE_VALUE = r"(?!\.)[!#-\[\]-~]{1,120}"  # what Entra takes
SIGN_IN_PERMISSIONS = {
    "resourceAppId": "00000003-0000-0000-c000-000000000000",  # Microsoft Graph
    "resourceAccess": [
        {"type": "Scope", "id": "37f7f235-527c-4136-accd-4a02d197296e"},  # openid
        {"type": "Scope", "id": "14dad69e-099b-42c9-810b-d002981feec1"},  # profile
        {"type": "Scope", "id": "64a6cdd6-aab1-4aaf-94b8-3cc8405e90d0"},  # email
    ],
}
PAUSES = (2, 4, 8, 16, 30)  # seconds; a new application takes a while to reach all of Entra


@dataclass(frozen=True)
class _Chat:
    """The chat app of one azd environment."""

    key: str  # tells it from others that share the registration
    callback: str
    identity: str
    tenant: str
    roles: list[str]


class _Graph:
    def __init__(self, client: AsyncPipelineClient[Any, Any]) -> None:
        self._client = client

    async def call(self, method: str, path: str, body: Json | None = None) -> Any:
        request = HttpRequest(method, self._client.format_url(path), json=body)
        with translated():
            response = await self._client.send_request(request)
            response.raise_for_status()
        return response.json() if response.content else None


async def register(project: Project, tell: Callable[[str], None]) -> None:
    """Make the registration, or complete the one that CHAT_CLIENT_ID names. It can be repeated."""
    values = azd_values(project.root, hook_has="")
    require_good_settings(read_parameters(project.root, values))
    chat = _chat(project, values)
    settings = read_settings(project.root, values)
    url = (settings.get("MICROSOFT_GRAPH_URL") or PUBLIC_CLOUD).rstrip("/")
    async with credential(settings) as identity:
        signing_in = policies.AsyncBearerTokenCredentialPolicy(identity, f"{url}/.default")
        client: AsyncPipelineClient[Any, Any]
        async with AsyncPipelineClient(f"{url}/v1.0", policies=[signing_in]) as client:
            graph = _Graph(client)
            client_id = values.get(CLIENT_ID)
            if client_id:
                is_restricted = await _complete(graph, client_id, chat)
            else:
                client_id = await _create(graph, f"{project.slug} chat ({values[ENV_NAME]})")
                set_value(project.root, CLIENT_ID, client_id)
                is_restricted = await _complete_when_known(graph, client_id, chat)

    tell(f"{CLIENT_ID} is {client_id}. It has the roles {', '.join(chat.roles)}.")
    if not is_restricted:
        tell("It requires no assignment, so everyone in the tenant can sign in, guests included.")
    tell("What is left, unless it is done already:")
    if scope := values.get("CHAT_API_SCOPE"):
        tell(f"- Add {scope} and offline_access to its API permissions.")
    tell(f"- An administrator consents: az ad app permission admin-consent --id {client_id}")
    tell("- Give people their roles in Entra, under Enterprise applications, Users and groups.")
    tell("- Turn sign-in on: uv run azd up")


def _chat(project: Project, values: dict[str, str]) -> _Chat:
    if not all(name in values for name in ("CHAT_URL", "CHAT_PRINCIPAL_ID", TENANT)):
        raise ProjectError(
            "azd knows no chat app. Run `azd env set DEPLOY_CHAT true` and `uv run azd up` first, "
            "or `azd env refresh` if it was provisioned from elsewhere."
        )
    place = f"{values.get(SUBSCRIPTION)}/{values[ENV_NAME]}".lower()
    return _Chat(
        key=f"chat-{hashlib.sha256(place.encode()).hexdigest()[:12]}",
        callback=f"{values['CHAT_URL']}/.auth/login/aad/callback",
        identity=values["CHAT_PRINCIPAL_ID"],
        tenant=values[TENANT],
        roles=[NO_GROUP, *_groups(project)],
    )


def _groups(project: Project) -> list[str]:
    """The groups in every `for` and `by`. Letter case does not tell two apart."""
    found = set()
    for file in map(project.agent_file, project.names()):
        rules = [getattr(entry, "approval", None) for _, entry in file.tools or ()]
        deciders = [rule.by for rule in rules if isinstance(rule, ApprovalEntry) and rule.by]
        for group in [*(file.front.groups or ()), *deciders]:
            if not re.fullmatch(ROLE_VALUE, group):
                raise ProjectError(
                    f"{file.source.place()}: Entra takes no role called {group!r}. Name the group "
                    "with letters (a to z), digits and hyphens."
                )
            found.add(group.lower())
    return sorted(found - {NO_GROUP.lower()})


async def _create(graph: _Graph, name: str) -> str:
    """None is looked up by its name, which anyone in the tenant could have given to theirs."""
    application = {
        "displayName": name,
        "signInAudience": "AzureADMyOrg",
        "requiredResourceAccess": [SIGN_IN_PERMISSIONS],
    }
    return str((await graph.call("POST", "/applications", application))["appId"])


async def _complete_when_known(graph: _Graph, client_id: str, chat: _Chat) -> bool:
    for pause in PAUSES:
        try:
            return await _complete(graph, client_id, chat)
        except RunError as error:
            if error.status not in (400, 403, 404, 409):
                raise
        await asyncio.sleep(pause)
    return await _complete(graph, client_id, chat)


async def _complete(graph: _Graph, client_id: str, chat: _Chat) -> bool:
    """Add what is missing, and keep all else. Returns whether only those with a role get in."""
    path = f"/applications(appId='{client_id}')"
    application = await graph.call("GET", path)
    trusts = f"{path}/federatedIdentityCredentials"
    listed = (await graph.call("GET", trusts))["value"]
    earlier = next((trust for trust in listed if trust["name"] == chat.key), None)

    # `azd down` frees the app's name for anyone, so its earlier address must get no more tokens.
    replaced = {chat.callback, earlier and earlier.get("description")}
    others = [uri for uri in application["web"]["redirectUris"] if uri not in replaced]
    web = {
        "redirectUris": [*others, chat.callback],
        "implicitGrantSettings": {"enableIdTokenIssuance": True},
    }
    await graph.call("PATCH", path, {"web": web, "appRoles": _roles(application, chat.roles)})

    trust = {
        "issuer": f"https://login.microsoftonline.com/{chat.tenant}/v2.0",
        "subject": chat.identity,
        "audiences": ["api://AzureADTokenExchange"],
        "description": chat.callback,
    }
    if earlier:
        await graph.call("PATCH", f"{trusts}/{earlier['id']}", trust)
    else:
        await graph.call("POST", trusts, {"name": chat.key, **trust})
    return bool((await _service_principal(graph, client_id))["appRoleAssignmentRequired"])


def _roles(application: Json, wanted: list[str]) -> list[Json]:
    """No role is removed, since people hold it and a release may still name it."""
    roles = [
        {key: value for key, value in role.items() if key != "origin"}  # Graph refuses it back
        for role in application["appRoles"]
    ]
    known = {str(role["value"]).lower() for role in roles}
    return roles + [_role(name) for name in wanted if name.lower() not in known]


def _role(name: str) -> Json:
    return {
        "id": str(uuid.uuid4()),
        "value": name,
        "displayName": name,
        "description": "May sign in." if name == NO_GROUP else f"Is in the group {name}.",
        "allowedMemberTypes": ["User"],
        "isEnabled": True,
    }


async def _service_principal(graph: _Graph, client_id: str) -> Any:
    try:
        return await graph.call("GET", f"/servicePrincipals(appId='{client_id}')")
    except RunError as error:
        if error.status != 404:
            raise
    wanted = {
        "appId": client_id,
        "appRoleAssignmentRequired": True,
        "tags": ["WindowsAzureActiveDirectoryIntegratedApp"],  # lists it as an enterprise app
    }
    return await graph.call("POST", "/servicePrincipals", wanted)
