"""Why a node gave no answer. Each message says what to do."""


class NodeError(Exception):
    """The node cannot do what was asked."""


class UnavailableError(NodeError):
    """The node is down, starting, busy or catching up, so a later attempt may succeed."""


class LoginError(NodeError):
    """There is no cookie that the node accepts. While a node restarts, this passes."""


class RefusedError(NodeError):
    """The node answered one request with an error. The message is the node's own."""
