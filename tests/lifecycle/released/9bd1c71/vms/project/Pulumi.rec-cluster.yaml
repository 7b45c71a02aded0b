encryptionsalt: v1:UYFqeTcLjFI=:v1:JyCH6eYEGbxeeF0Q:gGGvdk50QOjcM41Av7GkHs+nDRSOWw==
config:
  secret:token:
    secure: v1:SOBmVejSR02OkRrs:nL4QuxlDg9tvsJ7AGJImHSbrpDEgnMItFjEcsaOPQcIjBzw=
