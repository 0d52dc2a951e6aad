outs:
- md5: 4883bea7ab53493b11714814226b3c22.dir
  size: 28960
  nfiles: 31
  hash: md5
  path: components
