podRange: 10.233.64.0/18
images:
  daemon: 10.77.0.1:5000/flannel/flannel:v0.28.4
  plugins: 10.77.0.1:5000/cni-plugins:all
