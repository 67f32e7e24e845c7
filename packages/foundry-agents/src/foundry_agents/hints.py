"""What to do about each known failure. Every command takes its hints from here."""

import re
from dataclasses import dataclass

LONGEST = 50_000  # characters; a long log has its error at the end
# Where a code stands: at the start, in brackets, or after a label such as `Code:` or `"status":`.
BEFORE_A_CODE = r"""(^|\(|\b(code|error|status|response|http)["']?\s?[:=]?\s?["']?)"""
AFTER_A_CHANGE = (
    "A tool that may change something has already run. Check what it did before you repeat this."
)
FOUNDRY_USER = "53ca6127-db72-4b80-b1b0-d745d6d5456d"
STORAGE_BLOB_DATA_CONTRIBUTOR = "ba92f5b4-2d11-453d-a403-e96b0029c9fe"
NO_STORE_ROLE = "AuthorizationPermissionMismatch"

MCP = "mcp_unavailable.{0,400}"
PREFLIGHT = "`uv run scripts/preflight.py`"
UP = "`uv run azd up`"
# `azd deploy` fails in these ways for some minutes after provisioning.
TRANSIENT_DEPLOY_ERRORS = (
    "unable to find a resource tagged with|partially successful"
    "|another deployment being in progress"
)


@dataclass(frozen=True, kw_only=True)
class Known:
    """A failure. Its three signs are regular expressions, in any letter case."""

    advice: str
    code: str = ""  # means this failure wherever it stands
    words: str = ""  # from the message, for when the code is missing or says little
    vague_code: str = ""  # an ordinary word or a status, which counts only where a code stands
    repeats: bool = False  # whether the advice is to ask the question again

    def has_code(self, text: str) -> bool:
        """Whether the text holds the failure's own code."""
        return bool(self.code) and _holds(rf"\b({self.code})\b", text)

    def has_words(self, text: str) -> bool:
        """Whether the text holds the failure's message."""
        return bool(self.words) and _holds(self.words, text)

    def is_in(self, text: str) -> bool:
        """Whether the text is sure to speak of this failure."""
        return self.has_code(text) or self.has_words(text)

    def has_vague_code(self, text: str) -> bool:
        """Whether the text holds a code that this failure shares with others."""
        return bool(self.vague_code) and _holds(rf"{BEFORE_A_CODE}({self.vague_code})\b", text)


def hint(failure: object, may_have_changed: bool = False) -> str:
    """Advice for an error, or for its text as someone pasted it. Empty if it is not known.

    With `may_have_changed`, the advice is never to repeat the question.
    """
    known = _recognise(" ".join(str(failure)[-LONGEST:].split()))
    if known is None:
        return ""
    if may_have_changed and known.repeats:
        return AFTER_A_CHANGE
    return known.advice


def _recognise(text: str) -> Known | None:
    """Azure gives `Unauthorized` for a role, a quota and more, so such codes are tried last."""
    for matches in (Known.has_code, Known.has_words, Known.has_vague_code):
        for known in KNOWN:
            if matches(known, text):
                return known
    return None


def is_closed_network(failure: object) -> bool:
    """Whether a resource refused the network that the request came from."""
    return NETWORK.is_in(str(failure))


def is_blocked(failure: object) -> bool:
    """Whether a firewall or a policy refused. Unlike a new role, that does not pass with time."""
    return is_closed_network(failure) or POLICY.is_in(str(failure))


def store_role_command(who: str, account: str, container: str) -> str:
    """The command that lets someone use a state store. It runs alike in sh and PowerShell."""
    account_id = f"$(az storage account show --name {account} --query id --output tsv)"
    return (
        f"az role assignment create --role {STORAGE_BLOB_DATA_CONTRIBUTOR} --assignee {who} "
        f'--scope "{account_id}/blobServices/default/containers/{container}"'
    )


def _holds(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


NETWORK = Known(
    code="AuthorizationFailure",  # from storage, which has another code for a missing role
    words="public (network )?access is disabled|virtual network/firewall rules"
    "|virtual network is configured for this resource|ip forbidden",
    advice="The resource refuses this network, whatever your roles. Work from a machine, VPN or "
    "runner that it lets in, as docs/network.md shows. If you did not close it, a company policy "
    "may have.",
)
POLICY = Known(
    code="RequestDisallowedByPolicy",
    words="disallowed by policy",
    advice="A policy of your organisation forbids this, and the error names the policy and the "
    "resource. If it limits regions, start again with `azd env new NAME --location REGION`. "
    "Otherwise ask its owner for an exemption. `az policy assignment list` shows the policies.",
)


KNOWN = [
    # These come first, as their messages quote another server, whose words mean nothing here.
    Known(
        code=r"tool_(user|server)_error: \S+ cannot be reached from here",
        advice="Start the agent's API, or correct its address.",
    ),
    Known(
        code="tool_user_error|tool_server_error",
        advice="The agent's API failed or answered an error; Foundry's roles are not the cause. "
        "Check its logs and its server URL, and that the connection's key has the name that the "
        "document's apiKey scheme gives. For AI Search, check that the service accepts roles, "
        "and that the project has them.",
    ),
    Known(
        code=f"{MCP}certificate that is not trusted",
        advice="Have its certificate renewed, or point SSL_CERT_FILE at a PEM file with the "
        "authority that issued it.",
    ),
    Known(
        code=f"{MCP}HTTP 40[13]",
        advice="Check the headers or auth of its entry in mcp.json.",
    ),
    Known(
        code=rf"{MCP}(HTTP (30\d|40[45])|host name|does not speak HTTPS|url that is not valid)",
        advice="Correct its url in mcp.json. It must speak streamable HTTP, often under /mcp.",
    ),
    Known(
        code=f"{MCP}(breaks the protocol|pages of tools)",
        advice="The server is running, and the error is its own. Tell whoever maintains it.",
    ),
    Known(
        code="mcp_unavailable|external_connector_error",
        advice="Start the server, or correct its entry in mcp.json.",
    ),
    Known(
        code="model_error",
        advice="Check FOUNDRY_EMULATOR_MODEL_URL and FOUNDRY_EMULATOR_EMBEDDINGS, or unset them.",
    ),
    # The caller
    Known(
        code="not_allowed",
        advice="Say who the caller is, with their groups: --caller ID --group NAME, "
        "`caller: {id: ID, groups: [NAME]}` in a check, or Caller(id, groups=[...]).",
    ),
    Known(code="needs_group_approval", advice="Ask in the chat app, which knows who is who."),
    Known(
        code="over_limit",
        advice="The limit is daily-tokens-per-caller, under [tool.foundry] in pyproject.toml.",
    ),
    Known(
        code="ambiguous_decision",
        advice="`agents approvals` prints the command for each request.",
    ),
    Known(
        code="audit_failed",
        advice="Run `agents doctor`. Once the state store takes writes, repeat the decision.",
    ),
    # The request
    Known(
        words="No tool output found|MCP approval requests do not have an approval",
        advice="Another program left a call unanswered in this conversation. Start a new one.",
    ),
    Known(
        code="invalid_function_parameters|invalid_json_schema",
        words="invalid schema for (function|response_format)",
        advice="Foundry refused a schema. Simplify the types in it.",
    ),
    Known(
        words="Must start and end with alphanumeric",
        advice="An agent's name takes letters, digits and inner hyphens. Rename its file.",
    ),
    Known(
        words="Not allowed when agent is specified",
        advice="That setting belongs in the agent's front matter, not in the request.",
    ),
    Known(
        words="Unsupported (parameter|value).{0,80}(temperature|top_p)",
        advice="Reasoning models take no temperature or top_p. Remove it from the agent's front "
        "matter.",
    ),
    Known(
        words=r"\b(tool|function).{0,80}(not supported|unsupported).{0,80}model"
        r"|model.{0,80}(not support|unsupported).{0,80}\b(tool|function)",
        advice="The model refuses this kind of tool. Microsoft lists gpt-5.2 as taking functions, "
        "file search, OpenAPI and MCP: `azd env set AZURE_MODEL_NAME gpt-5.2`, then "
        "`uv run azd up`.",
    ),
    # The model
    Known(
        code="no_capacity",
        words="experiencing high demand|peak load",
        advice="The region is at peak load, so more quota does not help. Try later, or deploy the "
        "model with another AZURE_MODEL_SKU or in another region.",
        repeats=True,
    ),
    Known(
        code="rate_limit_exceeded",
        words="exceeded (the )?(token |call )?rate limit|rate limit is exceeded",
        vague_code="too_many_requests|429",
        advice="The model is throttled, and its limit counts by the minute. Wait, or raise "
        "AZURE_MODEL_CAPACITY and run `uv run azd up`.",
        repeats=True,
    ),
    Known(
        code="context_length_exceeded",
        words="exceeds the context window|maximum context length",
        advice="The conversation is longer than the model can read, and Foundry does not shorten "
        "it. Start a new conversation, or have the tools return less.",
    ),
    Known(
        code="content_filter",
        words="content management policy",
        advice="The content filter stopped this. Rephrase it; the same text would be stopped "
        "again.",
    ),
    Known(
        words="refusal.{0,400}stand-in",
        advice="The stand-in fills a field only from a tool's result or a line such as "
        "`name: value`.",
    ),
    Known(
        code="invalid_output",
        advice="Tell the agent where to find each field, or let the field be None.",
    ),
    Known(
        vague_code="refusal",
        advice="Reword the question or the instructions. If the agent has an `output`, tell it "
        "where to find each field, or let the field be None.",
    ),
    Known(
        code="too_many_rounds",
        advice="The model kept calling tools. Look at their errors, and tell it when to stop.",
    ),
    Known(
        code="stream_cut",
        words="incomplete chunked read|peer closed connection",
        advice="The connection broke during the answer, so the endpoint is right. Ask again. The "
        "conversation is still usable.",
        repeats=True,
    ),
    Known(
        vague_code="server_error",
        advice="The service failed, which mostly passes. Ask again, or repeat the command.",
        repeats=True,
    ),
    Known(
        code="empty_answer",
        vague_code="incomplete|timeout",
        advice="Ask again. The conversation is still usable.",
        repeats=True,
    ),
    # Releases, and the documents in them
    Known(
        code="unsupported_file|indexing_failed",
        advice="Fix or remove the files named, then run `agents apply`.",
    ),
    Known(
        code="indexing_timeout",
        advice="Try again. If it is always the same files, make them smaller or exclude them.",
    ),
    Known(
        code="not_released",
        advice="Run `agents apply` in the project, which releases your working copy.",
    ),
    Known(
        code="not_ours",
        advice="Rename the agent's file, or have its owner remove the one in Foundry.",
    ),
    Known(
        code="other_project",
        advice="Another project has the same name. If it is your team's, pull its "
        "foundry-project.id. Otherwise rename yours in pyproject.toml.",
    ),
    Known(
        code="other_store",
        advice="Give STATE_STORE_URL the value that your team has for this Foundry project.",
    ),
    Known(
        code="checkout_behind",
        advice="Pull, and run `agents apply` again. To release this checkout as it is, pass --yes.",
    ),
    Known(
        vague_code="superseded",
        advice="Another apply or rollback came first. See `agents releases`, then run yours again.",
    ),
    Known(
        code="code_mismatch",
        advice="The release needs code that is not here. Deploy that code, or run "
        "`agents rollback`.",
    ),
    Known(
        code="build_failed",
        advice="Fix the cause and run `agents apply` again, or run `agents rollback`.",
    ),
    Known(
        code="build_timeout",
        advice="Run `agents apply` again. It waits for that build, and then serves it.",
    ),
    Known(
        code="release_damaged",
        advice="A part of the release was deleted in Foundry. Run `agents apply`.",
    ),
    # azd and Azure Resource Manager
    Known(
        code="SubscriptionIsOverQuotaForSku",
        words=r"additional quota|\b(Basic|Dynamic|Free|Standard|Total) VMs\b",
        advice="The subscription has no quota to host an app. For the chat app, try another size, "
        "as with `azd env set CHAT_SKU P0v3`. For the API, run `azd env set DEPLOY_API false`; "
        "the other patterns still work.",
    ),
    Known(
        words="cannot be linked to multiple zones with overlapping namespaces",
        advice="The network has private DNS zones of these names already. Give their resource "
        f"group with `azd env set PRIVATE_DNS_GROUP_ID GROUP_ID`, then run {UP}.",
    ),
    Known(
        words="start date of budgets cannot be updated",
        advice=f"{PREFLIGHT} could not read the budget. Give its first day with "
        f"`azd env set BUDGET_START_DATE YYYY-MM-01`, then run {UP}.",
    ),
    Known(
        code="Authorization_RequestDenied",
        advice="You may not register applications in this tenant, or do not own this one. Ask "
        "someone with the Application Developer role, or its owner, to run the script.",
    ),
    Known(
        code="AADSTS50105",
        advice="This person has no role in the chat app. Assign one in Microsoft Entra, under "
        "Enterprise applications, Users and groups.",
    ),
    Known(
        code="AADSTS50011",
        advice="The app registration lacks the chat app's address, which changes after "
        "`azd down`. Run `uv run scripts/register_chat.py` again.",
    ),
    Known(
        code="InsufficientQuota",
        words="bigger than the current available capacity|insufficient quota",
        advice=f"Quota is per region, model and SKU. {PREFLIGHT} offers a choice that fits.",
    ),
    Known(
        code="ServiceModelDeprecat(ing|ed)",
        words=r"model.{0,120}(has been deprecated|is deprecated|deprecating state)",
        advice=f"The model is closed to new customers. {PREFLIGHT} lists open ones.",
    ),
    Known(
        code="InvalidResourceProperties|DeploymentModelNotSupported",
        words="not supported in this region",
        advice=f"The region lacks this model, version or SKU. {PREFLIGHT} names regions that "
        "have it.",
    ),
    Known(
        code="FlagMustBeSetForRestore",
        words="has been soft.deleted",
        advice=f"A deleted account holds its name for 48 hours. {PREFLIGHT} prints the command "
        "that purges it.",
    ),
    Known(
        code="InvalidResourceGroupLocation",
        words="resource group already exists in location",
        advice="An environment cannot move to another region. Start another: `azd env new`.",
    ),
    Known(
        words="'location' property must be specified",
        advice=f"azd has no region. Run `azd env set AZURE_LOCATION eastus2`, then {UP}.",
    ),
    Known(
        code="RequestConflict",
        words="another operation is (being performed|in progress)",
        advice=f"Another write to the account is under way. Wait a minute, then run {UP}.",
    ),
    Known(
        code="715-123420",
        advice="Azure refuses without a reason, and retrying does not help. Ask Azure support, or "
        "use an existing project: `uv run scripts/write_env.py --resource-group NAME`.",
    ),
    Known(
        code="CustomDomainInUse|CustomDomainInvalid",
        words="subdomain name.{0,80}is not available",
        advice="The account's name is taken or not valid. Start another environment: "
        "`azd env new`.",
    ),
    Known(
        code="UnmatchedPrincipalType",
        words="different from specified Prin\\w+Type",
        advice="Update azd to 1.30.0 or later, which passes the kind of principal that signed in.",
    ),
    Known(
        code="RoleAssignmentExists|RoleAssignmentUpdateNotPermitted|roleAssignments/write",
        words="role assignment already exists",
        advice="The roles exist already, or you may not assign them. Run "
        "`azd env set ASSIGN_ROLES false`; provisioning then prints the commands for an "
        "administrator.",
    ),
    Known(
        code="MissingSubscriptionRegistration",
        words="not registered to use namespace",
        advice=f"The subscription has not used this service yet. {UP} registers it. If you lack "
        "that right, an administrator runs `az provider register --namespace NAMESPACE`.",
    ),
    Known(
        words="Python CLI is not installed",
        advice=f"azd wants a Python on PATH. {UP} gives it the project's.",
    ),
    Known(
        words="'pwsh' is not recognized|running scripts is disabled on this system",
        advice="On Windows, azd runs its hooks with PowerShell 7. Install it: "
        "`winget install Microsoft.PowerShell`.",
    ),
    Known(
        words=TRANSIENT_DEPLOY_ERRORS,
        advice="A new app takes some minutes to accept code. Run "
        "`uv run scripts/postprovision.py`, which waits for it.",
    ),
    Known(
        code="AADSTS700213|AADSTS70021",
        words="no matching federated identity record",
        advice="The workflow's identity has no federated credential for this branch or GitHub "
        "environment. Start the workflow from the default branch, or run "
        "`uv run scripts/connect_github.py` for that stage again.",
    ),
    Known(
        words="billing plan (supports|include)",
        advice="This repository's plan lacks that rule. A private one needs GitHub Enterprise for "
        "required reviewers, and Pro or Team for environments. To release to production with no "
        "approval: `uv run scripts/connect_github.py production --no-reviewers`.",
    ),
    Known(
        code="RequestDisallowedByAzure",
        words="disallowed by Azure",
        advice="This kind of subscription may use only some regions, which "
        "`az policy assignment list` shows. Start again in one of them: "
        "`azd env new NAME --location REGION`.",
    ),
    Known(
        words="prompt required|interactive prompts disabled|missing required inputs",
        advice="azd asks nothing in CI or in an AI agent's terminal. Give the answers first: "
        "`azd env new dev --location eastus2 --subscription YOUR_ID`.",
    ),
    # Sign-in, roles and settings
    NETWORK,
    POLICY,
    Known(
        code="no_state_store",
        advice="`uv run azd up` makes the state store. For an existing project, deploy "
        "infra/existing-project.bicep as docs/azure.md shows. If the project has one already, set "
        "STATE_STORE_URL, or run `uv run scripts/write_env.py`.",
    ),
    Known(
        code=NO_STORE_ROLE,
        words="not authorized to perform this operation using this permission",
        advice="You need the Storage Blob Data Contributor role on the state store, and a new role "
        f"takes minutes. An owner runs `{store_role_command('OBJECT_ID', 'ACCOUNT', 'state')}`. "
        "`agents doctor` fills in the names.",
    ),
    Known(
        code="ContainerNotFound",
        advice="STATE_STORE_URL names a container that does not exist. Run "
        "`uv run scripts/write_env.py`.",
    ),
    Known(
        words="Tenant provided in token does not match",
        advice="You are signed in to another tenant. Set AZURE_TENANT_ID in .env, then run "
        "`azd auth login --tenant-id TENANT`.",
    ),
    Known(
        code="not_signed_in",
        words="not logged in|failed to retrieve a token|please run .azd? (auth )?login",
        advice="Run `azd auth login` or `az login`, or pass --local to work offline.",
    ),
    Known(
        code="AgentDisabled",
        advice="The agent is disabled in Foundry. Enable it in the portal.",
    ),
    Known(
        words="lacks the required data action|principal does not have access to API",
        vague_code="PermissionDenied|unauthorized|forbidden|401|403",
        advice="You need the Foundry User role; Owner and Contributor are not enough, and a new "
        f"role takes minutes. Run `az role assignment create --role {FOUNDRY_USER} "
        "--assignee OBJECT_ID --scope ACCOUNT_ID`. `agents doctor` shows who is signed in.",
    ),
    Known(
        words="Project not found",
        advice="A new project takes a few minutes to appear: run `agents doctor` again. Otherwise "
        "check the project's name at the end of FOUNDRY_PROJECT_ENDPOINT. If the account took "
        "the name of a purged one, run `azd down --purge`, then `uv run azd up`.",
    ),
    Known(
        code="DeploymentNotFound",
        words="deployment for this resource does not exist",
        advice="FOUNDRY_MODEL_NAME, or the agent's `model`, must name a deployment, and a new one "
        "takes up to 5 minutes. Offline, list further names in FOUNDRY_EMULATOR_DEPLOYMENTS.",
    ),
    Known(
        words="Resource not found",
        advice="FOUNDRY_PROJECT_ENDPOINT is not a project's endpoint. Run "
        "`uv run scripts/write_env.py`.",
    ),
    Known(
        words="APIConnectionError|ServiceRequestError",
        vague_code="unreachable",
        advice="Check FOUNDRY_PROJECT_ENDPOINT and your network, or pass --local to work offline.",
    ),
    Known(
        code="connection_not_found",
        advice="On Azure, create it with the API_CONNECTION settings or AI_SEARCH_RESOURCE_ID, as "
        "docs/azure.md shows. Offline, put the key in FOUNDRY_CONNECTION_<NAME>.",
    ),
]
