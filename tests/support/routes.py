"""The method and path of each call, for transports that reach the emulator without HTTP."""

ROUTES = {
    "clusters.create": ("POST", "/v1/{}/clusters"),
    "clusters.get": ("GET", "/v1/{}"),
    "clusters.list": ("GET", "/v1/{}/clusters"),
    "clusters.delete": ("DELETE", "/v1/{}"),
    "clusters.setResourceLabels": ("POST", "/v1/{}:setResourceLabels"),
    "nodePools.create": ("POST", "/v1/{}/nodePools"),
    "nodePools.get": ("GET", "/v1/{}"),
    "nodePools.delete": ("DELETE", "/v1/{}"),
    "nodePools.update": ("PUT", "/v1/{}"),
    "nodePools.setSize": ("POST", "/v1/{}:setSize"),
    "nodePools.setAutoscaling": ("POST", "/v1/{}:setAutoscaling"),
    "operations.cancel": ("POST", "/v1/{}:cancel"),
    "operations.get": ("GET", "/v1/{}"),
    "operations.list": ("GET", "/v1/{}/operations"),
    "serverConfig.get": ("GET", "/v1/{}/serverConfig"),
    "compute.get": ("GET", "/compute/v1/{}"),
    "compute.post": ("POST", "/compute/v1/{}"),
    "compute.delete": ("DELETE", "/compute/v1/{}"),
    "projects.testIamPermissions": ("POST", "/v1/{}:testIamPermissions"),
    "serviceAccounts.testIamPermissions": ("POST", "/v1/{}:testIamPermissions"),
}
