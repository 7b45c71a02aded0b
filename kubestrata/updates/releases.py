"""Gets Helm releases ready for the provider: their charts, their inputs, and the cluster just before Helm runs."""

from pathlib import Path

from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.data import Object
from kubestrata.helm import revisions
from kubestrata.helm.autoscaling import write_post_renderer
from kubestrata.helm.charts import chart_digest, chart_path, has_pod_hooks
from kubestrata.helm.definitions import chart_definitions
from kubestrata.helm.installed import release_values
from kubestrata.helm.nulls import without_nulled_defaults
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.updates.situation import Situation

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_HISTORY = 10  # revisions to keep, the same as the Helm CLI's default


class ReleaseInputs:
    def __init__(self, ctx: Situation, survey: AppsSurvey, *, sandbox: bool) -> None:
        """Fetches the charts."""
        self._ctx, self._survey, self._sandbox = ctx, survey, sandbox
        self._charts = {
            address: without_nulled_defaults(ctx.project, release, chart_path(ctx.project, release, ctx.secrets))
            for address, release in survey.declared.releases.items()
            if not survey.is_handed_over(release)
        }

    def of(self, release: HelmRelease) -> Object:
        settings, chart = release.settings, self._charts[release.address]
        last = self._survey.revisions.get(release.address)
        wait = settings.wait and not self._sandbox
        hooks = settings.hooks and not (self._sandbox and has_pod_hooks(self._ctx.project.root / chart))
        if settings.hooks and not hooks:
            self._ctx.log.info(f"{release.address} goes without its hooks, since the sandbox cannot run their pods.")
        return {
            "chart": chart,
            "description": revisions.description(
                self._survey.ownership.owner, chart_digest(self._ctx.project.root / chart), last
            ),
            "values": release_values(release, self._ctx.secrets.require, last),
            # Without this, the provider drops empty lists too.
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

    def prepare(self, release: HelmRelease) -> None:
        """Readies the cluster and the post-renderer just before Helm installs or upgrades. Never runs in a preview."""
        live, project = self._survey.live, self._ctx.project
        if (last := revisions.latest_revision(live.kube, release)) and last.is_stuck:
            revisions.mark_failed(live.kube, last)
        if release.settings.upgrade_crds and last:
            for body in chart_definitions(project.root / self._charts[release.address], release.values):
                live.kube.apply(f"{_DEFINITIONS}/{body['metadata']['name']}", body)
        project.make_private(self._ctx.spec.name, "post-renderers")
        write_post_renderer(self._post_renderer(release), live, release.namespace)
