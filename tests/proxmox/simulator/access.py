"""The token, roles and access list, changed by `pveum` lines as an administrator would type them."""

import shlex
from pathlib import PurePosixPath

BUILT_IN = {
    "PVEDatastoreUser": {"Datastore.AllocateSpace", "Datastore.Audit"},
    "PVEMappingUser": {"Mapping.Audit", "Mapping.Use"},
    "PVEPoolAdmin": {"Pool.Allocate", "Pool.Audit"},
    "PVEPoolUser": {"Pool.Audit"},
    "PVESDNUser": {"SDN.Audit", "SDN.Use"},
}
_VM = "Allocate Audit Clone Migrate PowerMgmt Config.CDROM Config.CPU Config.Cloudinit Config.Disk Config.HWType"
ADMINISTRATOR = {
    *(f"VM.{name}" for name in [*_VM.split(), "Config.Memory", "Config.Network", "Config.Options", "GuestAgent.Audit"]),
    *("Datastore.Allocate", "Datastore.AllocateTemplate", "Sys.AccessNetwork", "Sys.Audit", "Sys.Console"),
    "Sys.Modify",
    *set().union(*BUILT_IN.values()),
}


class Access:
    token_id = "kubestrata@pve!pulumi"

    def __init__(self):
        self.secret = "0b7d3f52-5c1e-4c55-9d0a-6f2f6f0e7a11"
        self.roles = {**BUILT_IN, "Administrator": ADMINISTRATOR}
        self.entries = {"/": {"Administrator"}}
        self.unpropagated = set()
        """The (path, role) of each entry that holds on its path alone."""

    @property
    def token(self):
        return f"{self.token_id}={self.secret}"

    def pveum(self, line):
        for command in line.split("; "):
            program, noun, verb, subject, *rest = shlex.split(command)
            flags = dict(zip(rest[::2], rest[1::2], strict=True))
            if (program, noun, verb) == ("pveum", "role", "add"):
                privileges = set(flags["--privs"].split(","))
                assert privileges <= ADMINISTRATOR, privileges - ADMINISTRATOR
                self.roles.setdefault(subject, privileges)
            else:
                assert (program, noun, verb) == ("pveum", "acl", "modify"), command
                # With privilege separation a token has only what its user has too.
                assert (flags["--users"], flags["--tokens"]) == (self.token_id.partition("!")[0], self.token_id)
                assert flags["--roles"] in self.roles
                self.entries.setdefault(subject, set()).add(flags["--roles"])
                if flags.get("--propagate") == "0":
                    self.unpropagated.add((subject, flags["--roles"]))

    def privileges(self, path, pool=None):
        """Whether each one propagates. The deepest entry wins; a VM also has what its pool has."""
        here = PurePosixPath(path)
        held = dict.fromkeys(self.privileges(f"/pool/{pool}"), 0) if pool else {}
        for step in (str(step) for step in (here, *here.parents) if str(step) in self.entries):
            roles = {role: int((step, role) not in self.unpropagated) for role in self.entries[step]}
            reaching = sorted((role for role in roles if roles[role] or step == path), key=roles.get)
            if reaching or not roles:
                return held | {name: roles[role] for role in reaching for name in self.roles[role]}
        return held
