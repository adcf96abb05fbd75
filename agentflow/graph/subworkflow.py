"""A workflow as a node of another."""

from agentflow.graph.executor import Executor
from agentflow.graph.handlers import HandlerTable
from agentflow.graph.node import Graph
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.support.shapes import NOTHING, Shape
from agentflow.support.stored_names import stored_as

_OTHER_VIEWS = Shape.of(list[ChatMessage] | str)


@stored_as("Subworkflow")
class Subworkflow(Executor):
    """A workflow as a node: it takes what its start takes, and sends its final outputs."""

    def __init__(self, id: str, graph: Graph) -> None:
        super().__init__(id)
        self.graph = graph

    def _handler_table(self) -> HandlerTable:
        return self.graph.start.handlers

    def _sent_types(self) -> Shape:
        givers = [node for node in self.graph.nodes.values() if node.gives_final_outputs]
        yields = [node.yields for node in givers if not isinstance(node.executor, Subworkflow)]
        outputs = Shape.union([*yields, *(node.executor._returned_types() for node in givers)])
        return Shape.union([outputs, _OTHER_VIEWS if outputs.names(AgentResponse) else NOTHING])

    def _returned_types(self) -> Shape:
        return self._sent_types()
