"""Tokens, roles and the access list. The usual token's are changed by `pveum` lines, as an administrator would."""

import contextvars
import shlex
from pathlib import PurePosixPath

ROOT = "root@pam"
BUILT_IN = {
    "NoAccess": set(),
    "PVEDatastoreUser": {"Datastore.AllocateSpace", "Datastore.Audit"},
    "PVEMappingUser": {"Mapping.Audit", "Mapping.Use"},
    "PVEPoolAdmin": {"Pool.Allocate", "Pool.Audit"},
    "PVEPoolUser": {"Pool.Audit"},
    "PVESDNUser": {"SDN.Audit", "SDN.Use"},
}
_VM = "Allocate Audit Clone Migrate PowerMgmt Config.CDROM Config.CPU Config.Cloudinit Config.Disk Config.HWType"
_IN_EVERY_RELEASE = {
    *(f"VM.{name}" for name in [*_VM.split(), "Config.Memory", "Config.Network", "Config.Options"]),
    *("Datastore.Allocate", "Datastore.AllocateTemplate", "Sys.AccessNetwork", "Sys.Audit", "Sys.Console"),
    "Sys.Modify",
    *set().union(*BUILT_IN.values()),
}
CALLER = contextvars.ContextVar("caller", default=None)
"""The user or token whose request, or whose task, this thread serves."""


def agent_privileges(release):
    """Any one of them lets a token ask a guest agent for its addresses."""
    return ["VM.Monitor"] if release < (9,) else ["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"]


def user_of(holder):
    return holder.partition("!")[0]


class Access:
    token_id = "kubestrata@pve!pulumi"
    root_password = "simulated"
    root_ticket = "PVE:root@pam:00000000::simulated"

    def __init__(self, release):
        self.secret = "0b7d3f52-5c1e-4c55-9d0a-6f2f6f0e7a11"
        self.roles = {**BUILT_IN, "Administrator": {*_IN_EVERY_RELEASE, *agent_privileges(release)}}
        self.entries = {"/": {"Administrator"}}
        """The roles by path, of the usual token and its user alike."""
        self.unpropagated = set()
        """The (path, role) of each entry that holds on its path alone."""
        self.others = {}
        """The entries of each further user and token."""
        self.secrets = {}
        """Those of the further tokens."""

    @property
    def token(self):
        return f"{self.token_id}={self.secret}"

    @property
    def caller(self):
        return CALLER.get() or self.token_id

    def identify(self, headers):
        """Returns whose credentials a request bears, or None."""
        if headers.get("Cookie") == f"PVEAuthCookie={self.root_ticket}":
            return ROOT
        tokens = self.secrets | {self.token_id: self.secret}
        given = headers.get("Authorization")
        return next((name for name, secret in tokens.items() if given == f"PVEAPIToken={name}={secret}"), None)

    def unknown(self, privileges):
        return sorted(set(privileges) - self.roles["Administrator"])

    def pveum(self, line):
        for command in line.split("; "):
            program, noun, verb, subject, *rest = shlex.split(command)
            flags = dict(zip(rest[::2], rest[1::2], strict=True))
            if (program, noun, verb) == ("pveum", "role", "add"):
                privileges = set(flags["--privs"].split(","))
                assert self.unknown(privileges) == []
                self.roles.setdefault(subject, privileges)
            else:
                assert (program, noun, verb) == ("pveum", "acl", "modify"), command
                # With privilege separation a token has only what its user has too.
                assert (flags["--users"], flags["--tokens"]) == (user_of(self.token_id), self.token_id)
                self.grant(self.token_id, subject, flags["--roles"], flags.get("--propagate", "1"))

    def _entries_of(self, holder):
        return self.entries if user_of(holder) == user_of(self.token_id) else self.others[holder]

    def grant(self, holder, path, role, propagate):
        assert role in self.roles
        self._entries_of(holder).setdefault(path, set()).add(role)
        (self.unpropagated.add if propagate == "0" else self.unpropagated.discard)((path, role))

    def paths_below(self, path):
        return {
            one for entries in (self.entries, *self.others.values()) for one in entries if one.startswith(f"{path}/")
        }

    def forget(self, path):
        for entries in (self.entries, *self.others.values()):
            entries.pop(path, None)

    def privileges(self, path, pool=None):
        """The caller's, each with whether it propagates."""
        if self.caller == ROOT:
            return dict.fromkeys(self.roles["Administrator"], 1)
        own, users = (self._held(holder, path, pool) for holder in (self.caller, user_of(self.caller)))
        return {name: own[name] & users[name] for name in own if name in users}

    def _held(self, holder, path, pool):
        """A VM also has what its pool has."""
        roles = dict.fromkeys(self._roles(holder, f"/pool/{pool}"), 0) if pool else {}
        roles |= self._roles(holder, path)
        if "NoAccess" in roles:
            return {}
        return {name: roles[role] for role in sorted(roles, key=roles.get) for name in self.roles.get(role, ())}

    def _roles(self, holder, path):
        """The deepest entry wins."""
        here, entries = PurePosixPath(path), self._entries_of(holder)
        for step in (str(step) for step in (here, *here.parents) if str(step) in entries):
            roles = {role: int((step, role) not in self.unpropagated) for role in entries[step]}
            reaching = {role: propagates for role, propagates in roles.items() if propagates or step == path}
            if reaching or not roles:
                return reaching
        return {}
