"""The images' health check: fails unless the service in this container reports ready."""

import os
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ["AFTERCOMMIT_OPS_PORT"]), timeout=4)
connection.request("GET", "/readyz")
reply = connection.getresponse()
print(reply.read().decode())
raise SystemExit(reply.status != 200)
