"""What a program looks at, refuses and checks around its resources. Nothing here imports Pulumi."""
