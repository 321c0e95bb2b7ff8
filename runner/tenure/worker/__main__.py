"""The process that `standby.start` starts."""

from tenure.worker import actions, standby

standby.serve(actions.perform)
