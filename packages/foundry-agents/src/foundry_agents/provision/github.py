"""Connect an azd environment to GitHub Actions, as staging or as production.

`azd pipeline config` is not used. Its identity trusts every pull request, and it knows one stage.
"""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import ProjectError, RunError
from ..json_values import Json
from ..parsing.files import Source, read_text
from .parameters import SUBSCRIPTION, read_parameters, require_good_settings
from .programs import ENV_NAME, az, azd_values, run_program

PRODUCTION = "production"
PLACE = (ENV_NAME, SUBSCRIPTION, "AZURE_LOCATION")
# The workflows read these.
NO_REVIEWERS = "PRODUCTION_WITHOUT_REVIEWERS"
PRODUCTION_NAME = "PRODUCTION_ENV_NAME"
UNSET = "UNSET_SETTINGS"
GONE = r"NotFound|does not exist|doesn't exist"  # how az says so of an identity or an application


@dataclass(frozen=True)
class _Settings:
    """What azure.yaml lists for the pipeline, with the values of the azd environment."""

    variables: dict[str, str]
    secrets: dict[str, str]
    unset: list[str]


class Pipeline:
    """The selected azd environment and the project's repository. Each step can be repeated."""

    def __init__(self, root: Path, tell: Callable[[str], None]) -> None:
        self._root = root
        self._tell = tell
        self._values = azd_values(root, hook_has="")
        self._settings = _read_settings(root, self._values)
        self._repository = Repository(root)

    def connect_staging(self, same_subscription: bool) -> None:
        """Staging has no GitHub environment, so that it works on every plan."""
        variables = self._repository.variables("")
        if variables.get(PRODUCTION_NAME) == self._values[ENV_NAME]:
            raise ProjectError(f"{self._values[ENV_NAME]} is production. Run `azd env select`.")
        if PRODUCTION_NAME in variables and not same_subscription:
            self._refuse_subscription_of(self._repository.variables(PRODUCTION))
        self._connect("", self._repository.subject(""))
        self._stop_trusting_pull_requests()

    def connect_production(self, with_reviewers: bool, same_subscription: bool) -> None:
        """The workflow starts on production only after the last step here."""
        repository = self._repository
        staging = repository.variables("")
        if ENV_NAME not in staging:
            raise ProjectError("Connect staging first, since production follows it.")
        if staging[ENV_NAME] == self._values[ENV_NAME]:
            raise ProjectError(f"{staging[ENV_NAME]} is staging. Run `azd env select`.")
        if not same_subscription:
            self._refuse_subscription_of(staging)
        subject = repository.subject(PRODUCTION)
        repository.protect(PRODUCTION, with_reviewers)
        unset = self._connect(PRODUCTION, subject)
        # The list names itself too, as GitHub would refuse an empty one.
        repository.set_variable(PRODUCTION, UNSET, " ".join([UNSET, *unset]))
        repository.set_variable(PRODUCTION, NO_REVIEWERS, "false" if with_reviewers else "true")
        repository.set_variable("", PRODUCTION_NAME, self._values[ENV_NAME])

    def _refuse_subscription_of(self, other_stage: dict[str, str]) -> None:
        if other_stage.get(SUBSCRIPTION, "").lower() == self._values[SUBSCRIPTION].lower():
            raise ProjectError(
                "Both stages would be in one subscription, and staging's identity may change all "
                f"of it. So whoever can push to {self._repository.branch} could change production "
                "with no review. Give each a subscription of its own, or pass --same-subscription."
            )

    def _connect(self, environment: str, subject: str) -> list[str]:
        """Returns the settings that have no value for that environment, here or on GitHub."""
        identity = self._deploy_identity(subject)
        self._tell(f"Only {subject} can sign in as {identity['AZURE_CLIENT_ID']}.")
        variables = identity | self._settings.variables
        for name, value in variables.items():
            self._repository.set_variable(environment, name, value)
        for name, value in self._settings.secrets.items():
            self._repository.set_secret(environment, name, value)
        self._tell(f"Set on GitHub: {', '.join([*variables, *self._settings.secrets])}.")
        on_github = self._repository.variables(environment)
        kept = [name for name in self._settings.unset if name in on_github]
        if kept:
            self._tell(f"Kept on GitHub, although azd has no value: {', '.join(kept)}.")
        return [name for name in self._settings.unset if name not in on_github]

    def _deploy_identity(self, subject: str) -> dict[str, str]:
        name, subscription, location = (self._values[setting] for setting in PLACE)
        given = {"environmentName": name, "location": location, "subject": subject}
        # `azd down` can take a deployment whose name holds the environment's for its own.
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        with tempfile.TemporaryDirectory() as folder:
            # On Windows az is a batch file, whose shell would act on a `&` in a branch's name.
            file = Path(folder, "parameters.json")
            file.write_text(json.dumps({key: {"value": value} for key, value in given.items()}))
            deployment = az(
                self._root,
                *("deployment", "sub", "create", "--name", f"github-{digest}"),
                *("--subscription", subscription, "--location", location),
                *("--template-file", "infra/github/main.bicep", "--parameters", f"@{file}"),
            )
        outputs = deployment["properties"]["outputs"]
        return {
            "AZURE_CLIENT_ID": outputs["clientId"]["value"],
            "AZURE_TENANT_ID": outputs["tenantId"]["value"],
        }

    def _stop_trusting_pull_requests(self) -> None:
        """`azd pipeline config` may have left an identity, an application or both, with roles."""
        if identity := self._values.get("AZURE_PIPELINE_MSI_CLIENT_ID"):  # a resource id
            _, _, subscription, _, group, *_, name = identity.split("/")
            owner = ["--subscription", subscription, "--resource-group", group]
            self._delete_trust(["identity"], [*owner, "--identity-name", name], "--yes", "--name")
        if application := self._values.get("AZURE_PIPELINE_CLIENT_ID"):
            self._delete_trust(["ad", "app"], ["--id", application], "--federated-credential-id")

    def _delete_trust(self, kind: list[str], owner: list[str], *before_name: str) -> None:
        command = [*kind, "federated-credential"]
        try:
            credentials = az(self._root, *command, "list", *owner)
        except RunError as error:
            if not re.search(GONE, error.message):
                raise
            self._tell(f"az no longer finds {owner[-1]}, which `azd pipeline config` made.")
            return
        for credential in credentials:
            name = credential["name"]
            if self._repository.is_pull_request(credential.get("subject") or ""):
                az(self._root, *command, "delete", *owner, *before_name, name)
                self._tell(f"Deleted the credential {name}, which let a pull request sign in.")


def _read_settings(root: Path, values: dict[str, str]) -> _Settings:
    lacking = [name for name in PLACE if name not in values]
    if lacking:
        raise ProjectError(
            f"azd has no {' or '.join(lacking)}. Run "
            "`azd env new NAME --location eastus2 --subscription YOUR_ID` first."
        )
    parameters = read_parameters(root, values)
    require_good_settings(parameters)
    listed = Source("azure.yaml", read_text(root / "azure.yaml", "azure.yaml")).data
    pipeline = listed.get("pipeline") or {}
    variables = [*PLACE, *pipeline.get("variables", [])]
    secrets = [*pipeline.get("secrets", []), *parameters.extra_keys()]
    return _Settings(
        variables={name: values[name] for name in variables if name in values},
        secrets={name: values[name] for name in secrets if name in values},
        unset=[name for name in variables if name not in values],
    )


class Repository:
    """The project's repository, through gh. An empty environment stands for the repository."""

    def __init__(self, root: Path) -> None:
        self._root = root
        found = self._api("repos/{owner}/{repo}")  # gh fills these in from the git remote
        self.name: str = found["full_name"]
        self.branch: str = found["default_branch"]

    def subject(self, environment: str) -> str:
        """How a token names a job in that environment, or else one on the default branch."""
        claim = self._find("actions/oidc/customization/sub") or {"use_default": True}
        keys = claim.get("include_claim_keys")
        if not claim["use_default"] and keys != ["repo", "context"]:
            raise ProjectError(
                f"{self.name} has its own template for the subject of a token, so this script "
                "cannot tell what to trust. docs/azure.md says how to connect it by hand."
            )
        # A repository that was made after July 2026 has ids in it: repo:OWNER@ID/NAME@ID.
        prefix = (claim.get("sub_claim_prefix") or f"repo:{self.name}").removesuffix(":")
        if environment:
            return f"{prefix}:environment:{environment}"
        return f"{prefix}:ref:refs/heads/{self.branch}"

    def is_pull_request(self, subject: str) -> bool:
        """Whether a subject, with or without ids, stands for this repository's pull requests."""
        return re.sub(r"@\d+", "", subject).lower() == f"repo:{self.name}:pull_request".lower()

    def protect(self, environment: str, with_reviewers: bool) -> None:
        """Let only the default branch use the environment, and only after a review if so asked.

        An environment that has reviewers already is left as it is.
        """
        path = f"environments/{environment}"
        rules = (self._find(path) or {}).get("protection_rules", [])
        if any(rule["type"] == "required_reviewers" for rule in rules):
            return
        branches = {"protected_branches": False, "custom_branch_policies": True}
        wanted: Json = {"deployment_branch_policy": branches}
        self._api(f"repos/{self.name}/{path}", "PUT", wanted)
        policies = f"repos/{self.name}/{path}/deployment-branch-policies"
        if all(one["name"] != self.branch for one in self._api(policies)["branch_policies"]):
            self._api(policies, "POST", {"name": self.branch, "type": "branch"})
        if with_reviewers:  # last, or a second try would take a half-made environment for whole
            reviewers = [{"type": "User", "id": self._api("user")["id"]}]
            self._api(f"repos/{self.name}/{path}", "PUT", wanted | {"reviewers": reviewers})

    def variables(self, environment: str) -> dict[str, str]:
        """Its own variables, without those that it inherits."""
        listed = self._gh("variable", "list", "--json", "name,value", *self._scope(environment))
        return {entry["name"]: entry["value"] for entry in json.loads(listed)}

    def set_variable(self, environment: str, name: str, value: str) -> None:
        """Set a variable. GitHub takes no empty one."""
        self._gh("variable", "set", name, *self._scope(environment), given=value)

    def set_secret(self, environment: str, name: str, value: str) -> None:
        """Set a secret, which never stands on a command line."""
        self._gh("secret", "set", name, *self._scope(environment), given=value)

    def _scope(self, environment: str) -> list[str]:
        if environment:
            return ["--repo", self.name, "--env", environment]
        return ["--repo", self.name]

    def _find(self, path: str) -> Any:
        try:
            return self._api(f"repos/{self.name}/{path}")
        except RunError as error:
            if "HTTP 404" in error.message:
                return None
            raise

    def _api(self, path: str, method: str = "GET", body: Json | None = None) -> Any:
        if body is None:
            return json.loads(self._gh("api", path))
        options = ("--method", method, "--input", "-")
        return json.loads(self._gh("api", path, *options, given=json.dumps(body)))

    def _gh(self, *arguments: str, given: str = "") -> str:
        return run_program(self._root, "gh", *arguments, given=given)
