repo:
  namespace: rankd
  api: v2.0
