"""AWX: who launched a job, and the file that `awx import` reads."""
