"""The Pulumi program. The stack's name, <cluster>-cluster or <cluster>-apps, picks what it declares."""

import stacks

stacks.run()
