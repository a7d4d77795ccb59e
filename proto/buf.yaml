version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_ENUM
  # Its names are etcd's.
  ignore:
    - etcd
