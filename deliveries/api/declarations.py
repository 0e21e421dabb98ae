from capture.core.actors import Role
from capture.core.api.declaring import ByKeyView
from capture.core.models import Scope
from deliveries.api.connections import ConnectionSerializer, ConnectionViewSet
from deliveries.api.endpoints import EndpointSerializer, EndpointViewSet, NewEndpointSerializer
from deliveries.endpoints import declarations


class EndpointByKeyView(ByKeyView):
    admits = {Scope.READ: {"get"}}
    role, by_id = Role.DEVELOPER, EndpointViewSet
    declaration_class, serializer_class = NewEndpointSerializer, EndpointSerializer
    write = staticmethod(declarations.declare_endpoint)


class ConnectionByKeyView(ByKeyView):
    admits = {Scope.READ: {"get"}}
    role, by_id = Role.OPERATOR, ConnectionViewSet
    declaration_class = serializer_class = ConnectionSerializer
    write = staticmethod(declarations.declare_connection)
