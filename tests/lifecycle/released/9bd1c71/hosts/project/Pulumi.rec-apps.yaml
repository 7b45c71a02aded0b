encryptionsalt: v1:UZUGUKhs4+0=:v1:XcrFq3IvKdgoaCKE:axyhUiO8KQ2LL2q4aO0qWU26FwirQg==
config:
  secret:db:
    secure: v1:onh+4fQ4cF1R34XB:8J8CEdaMxs37CtAUnYtMlDkQBdzmnZEhmxf7QYLS+xzBYowHdh4=
