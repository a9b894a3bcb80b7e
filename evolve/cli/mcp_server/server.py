"""Offer the tools over the Model Context Protocol, and keep what they return bounded and free of keys."""

import inspect
import signal
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from evolve.cli.mcp_server import reading, steering
from evolve.cli.mcp_server.running import Runner
from evolve.core.errors import Fault, unknown
from evolve.core.text import clip, printable, redactor

LONGEST_RESULT = 24_000  # A result of more characters loses its middle.
INSTRUCTIONS = (
    "evolve searches for a better program, given a seed program and a function that scores programs. "
    "Call read_guide before you write a problem. Then call check_problem, start_campaign and read_summary. "
    "A campaign runs in the background, and may spend the user's money, so agree on its budget first."
)


class Server(MCPServer):
    """A server that refuses unknown arguments, and gives a Fault's message as the tool's error."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> CallToolResult:
        try:
            await self._refuse_unknown_arguments(name, arguments)
            result = await super().call_tool(name, arguments, context)
        except Fault as fault:
            return _result(str(fault), is_error=True)
        except UnexpectedToolError as error:
            # The SDK wraps whatever a tool raises, and withholds the message of what it did not expect.
            if isinstance(error.__cause__, Fault):
                return _result(str(error.__cause__), is_error=True)
            raise
        except ToolError as error:  # The arguments do not fit the tool's schema.
            return _result(str(error), is_error=True)
        assert isinstance(result, CallToolResult)
        return _result("".join(part.text for part in result.content if isinstance(part, TextContent)))

    async def _refuse_unknown_arguments(self, name: str, arguments: dict[str, Any]) -> None:
        """The SDK would ignore such an argument, and a misspelt limit on spending must not be ignored."""
        tools = {tool.name: tool for tool in await self.list_tools()}
        if name not in tools:
            raise unknown("tool", name, tools)
        known = tools[name].input_schema.get("properties", {})
        misspelt = [argument for argument in arguments if argument not in known]
        if misspelt:
            raise unknown("argument", misspelt[0], known)


def _result(text: str, is_error: bool = False) -> CallToolResult:
    redact = redactor()
    bounded = clip(printable(redact(text)), LONGEST_RESULT)
    return CallToolResult(content=[TextContent(type="text", text=bounded)], is_error=is_error)


def serve(config: Path | None) -> None:
    """Serve the tools until standard input ends. Meanwhile the SDK sends any stray output to stderr."""
    # If this process was started with Ctrl-C ignored, its campaigns would ignore `stop_campaign` too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    server = Server("evolve", instructions=INSTRUCTIONS, log_level="WARNING")
    runner = Runner(config)
    for tool in (*runner.tools(), *steering.TOOLS, *reading.TOOLS):
        server.add_tool(
            tool,
            description=inspect.getdoc(tool),
            annotations=ToolAnnotations(read_only_hint=tool in (*reading.TOOLS, steering.read_hints)),
            structured_output=False,
        )
    server.run("stdio")
