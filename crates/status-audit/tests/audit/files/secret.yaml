apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  username: reporting
  password: correct-horse-7
