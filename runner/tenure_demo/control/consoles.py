"""Chooses what is behind the stand-in's consoles. Unless told, a terminal only echoes."""

from tenure_demo.control.handle import Handle, on_loop


class Consoles(Handle):
    @on_loop
    def run_behind_terminals(self, *command: str) -> None:
        """Start this program on a pty of this host for each terminal. For tests only."""
        self._pve.console_command = command

    @on_loop
    def serve_vnc_from(self, host: str, port: int, password: str) -> None:
        """Lead every graphical console to this VNC server, which asks for `password`."""
        self._pve.vnc_address, self._pve.vnc_password = (host, port), password

    @on_loop
    def refuse_tokens_at_terminals(self) -> None:
        """As before qemu-server 9.1.7 and 8.4.7: the call works, and the login after it fails."""
        self._pve.terminal_takes_tokens = False

    @on_loop
    def console_tickets(self) -> list[str]:
        """Every ticket that has been handed out."""
        return list(self._pve.console_ports)
