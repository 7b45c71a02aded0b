"""Helm releases."""

from collections.abc import Sequence
from pathlib import Path

import pulumi

from components.adoption import STAND_IN, AdoptedRelease
from components.guards import hook
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import tell_cli
from kubestrata.helm import revisions
from kubestrata.helm.autoscaling import write_post_renderer
from kubestrata.helm.charts import chart_digest, chart_path, has_pod_hooks
from kubestrata.helm.definitions import chart_definitions
from kubestrata.helm.installed import release_values
from kubestrata.helm.nulls import without_nulled_defaults
from kubestrata.spec.declare.model import HelmRelease, Object
from kubestrata.spec.strings import secret_keys
from stacks.context import Context

_TYPE = "kubernetes:helm.sh/v3:Release"
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_HISTORY = 10  # as the Helm CLI keeps


def fetch_charts(ctx: Context, survey: AppsSurvey) -> dict[str, str]:
    """The charts' paths by address."""
    releases = (release for release in survey.declared.releases.values() if not survey.is_handed_over(release))
    return {
        release.address: without_nulled_defaults(ctx.project, release, chart_path(ctx.project, release, ctx.secrets))
        for release in releases
    }


class Releases(pulumi.ComponentResource):
    def __init__(self, ctx: Context, survey: AppsSurvey, charts: dict[str, str], *, sandbox: bool) -> None:
        super().__init__("kubestrata:apps:Releases", "releases")
        self._ctx, self._survey, self._charts, self._sandbox = ctx, survey, charts, sandbox
        prepare = hook("prepare-release", lambda step: self._prepare(survey.declared.releases[step.name]))
        self._hooks = pulumi.ResourceHookBinding(before_create=[prepare], before_update=[prepare])
        self.register_outputs({})

    def add(self, release: HelmRelease, after: Sequence[pulumi.Resource]) -> pulumi.CustomResource:
        identity = f"{release.namespace}/{release.name}"
        inputs: Object = {"name": release.name, "namespace": release.namespace}
        options = pulumi.ResourceOptions(
            parent=self, provider=self._ctx.provider, depends_on=list(after), additional_secret_outputs=["values"]
        )
        stood_in = release.address in self._survey.stand_ins
        if release.address in self._survey.ownership.matching or (stood_in and self._survey.is_handed_over(release)):
            return self._stand_in(release, inputs, after)
        if self._survey.is_handed_over(release):
            # Reading a resource by its own id makes the engine let go of it. Given `__inputs`, the provider
            # does not copy the live values into the state's plain inputs.
            options.id = identity
            inputs["__inputs"] = pulumi.Output.secret(dict(inputs))
        else:
            inputs |= self._inputs(release)
            inputs |= {"values": pulumi.Output.secret(inputs["values"])} if secret_keys(release.values) else {}
            options.aliases = [pulumi.Alias(type_=STAND_IN)] if stood_in else None
            options.hooks = self._hooks
            options.retain_on_delete = release.settings.install_only
            options.import_ = identity if release.address in self._survey.adopted else None
        return pulumi.CustomResource(_TYPE, release.address, inputs | {"status": None}, options)

    def _stand_in(self, release: HelmRelease, inputs: Object, after: Sequence[pulumi.Resource]) -> AdoptedRelease:
        """One that became `install_only` meanwhile stays, as it was saved."""
        options = pulumi.ResourceOptions(
            parent=self, depends_on=list(after), retain_on_delete=release.settings.install_only
        )
        if not release.settings.install_only:
            inputs = inputs | self._inputs(release)
            tell_cli(again=True)
        version = self._survey.revisions[release.address].content["chart"]["metadata"]["version"]
        kubeconfig = self._ctx.kubeconfig
        assert kubeconfig is not None
        return AdoptedRelease(release.address, inputs, version, kubeconfig, options)

    def _inputs(self, release: HelmRelease) -> Object:
        settings, chart = release.settings, self._charts[release.address]
        last = self._survey.revisions.get(release.address)
        wait = settings.wait and not self._sandbox
        hooks = settings.hooks and not (self._sandbox and has_pod_hooks(self._ctx.project.root / chart))
        if settings.hooks and not hooks:
            pulumi.log.info(f"{release.address} goes without its hooks, since the sandbox cannot run their pods.")
        return {
            "chart": chart,
            "description": revisions.description(
                self._survey.ownership.owner, chart_digest(self._ctx.project.root / chart), last
            ),
            "values": release_values(release, self._ctx.secrets.require, last),
            # Or the provider drops empty lists too.
            "allowNullValues": True,
            # With no values at all, Helm would keep those of the last revision.
            "resetValues": True,
            # Lets an install run again, with its hooks, over one that failed or was killed.
            "replace": True,
            # Whatever their names say, these turn off the hooks of an install and of an upgrade.
            "disableWebhooks": not hooks,
            "disableCRDHooks": not hooks,
            "skipAwait": not wait,
            "waitForJobs": wait,
            "atomic": settings.atomic and wait,
            "timeout": settings.timeout,
            "maxHistory": _HISTORY,
            "postrender": f"./{self._post_renderer(release).relative_to(self._ctx.project.root).as_posix()}",
        }

    def _post_renderer(self, release: HelmRelease) -> Path:
        return self._ctx.project.workdir(self._ctx.spec.name) / "post-renderers" / f"{release.namespace}.{release.name}"

    def _prepare(self, release: HelmRelease) -> None:
        """Runs just before Helm installs or upgrades, and never in a preview."""
        live, project = self._survey.live, self._ctx.project
        if (last := revisions.latest_revision(live.kube, release)) and last.is_stuck:
            revisions.mark_failed(live.kube, last)
        if release.settings.upgrade_crds and last:
            for body in chart_definitions(project.root / self._charts[release.address], release.values):
                live.kube.apply(f"{_DEFINITIONS}/{body['metadata']['name']}", body)
        project.make_private(self._ctx.spec.name, "post-renderers")
        write_post_renderer(self._post_renderer(release), live, release.namespace)
