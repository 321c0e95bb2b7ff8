"""The process that `standby.start_if_asked` starts."""

from tenure.worker import actions, standby

standby.serve(actions.perform)
