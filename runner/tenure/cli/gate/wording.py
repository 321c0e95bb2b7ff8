"""The help texts that differ at the gate, where nobody is an admin or can name a file."""

GREETING = "This is tenure's SSH gate, and you are {user}."
NOTES = """\
HOST stands for the address that you gave to ssh.
To send a file, give - as its name: ssh HOST plan - < lab.yml
tenure asks before it deletes or restarts a VM: use `ssh -t`, or add --yes.
"""

COMMANDS = {
    "audit": "List the audit trail of your VMs.",
    "audit list": "List audit entries, oldest first.",
    "hosts": "Print a hosts file of your VMs, for dnsmasq or CoreDNS.",
    "report": "Show what you and your teams use, and what expires soon.",
}

PARAMETERS = {
    "FILE": "Give -, and send the batch file as input.",
    "--ssh-key": "A public key, or - to send it as input. Can be repeated.",
    "--password-file": "Give -, and send the password as input.",
    "--html": "Give - to print the report as a web page.",
    "--owner": "Managers: the member of your team who owns the VM.",
    "--only": "One of owners, teams, quotas, expiring, idle or vms.",
}

EXAMPLES = {
    "list": ("ssh HOST list", "ssh HOST list --state expired"),
    "quota": ("ssh HOST quota",),
    "console": ("ssh -t HOST console web1",),
    "delete": ("ssh -t HOST delete web1", "ssh HOST delete --state expired --yes"),
    "plan": ("ssh HOST plan - < lab.yml",),
    "apply": ("ssh HOST apply - --yes < lab.yml",),
    "destroy": ("ssh HOST destroy - --yes < lab.yml",),
    "report": ("ssh HOST report", "ssh HOST report --html - > report.html"),
    "logout": ("ssh HOST logout",),
}
