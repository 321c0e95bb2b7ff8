"""The one credential type, through which a job gets all that a launcher would have given it."""

from typing import Any

from tenure.awx.launch import IDENTITY_VARIABLE, SCHEDULER, USERS


def _field(name: str, label: str, help_text: str, **more: Any) -> dict[str, Any]:
    return {"id": name, "label": label, "type": "string", "help_text": help_text, **more}


INPUTS = {
    "fields": [
        _field(
            "identity",
            "Identity",
            f"{USERS}: act as whoever launched the job. {SCHEDULER}: only reap and reconcile.",
            choices=[USERS, SCHEDULER],
            default=USERS,
        ),
        # Secret, because the URLs for notices hold passwords.
        _field(
            "site",
            "Site file",
            "The text of tenure.yml, without the keys that name a file.",
            multiline=True,
            secret=True,
        ),
        _field("people", "People file", "Its text, as CSV or YAML.", multiline=True),
        _field("api_url", "Proxmox URL", "Leave empty if the site file has it."),
        _field(
            "token_id",
            "Token ID",
            "Such as tenure@pve!runner. Leave empty if the site file has it.",
        ),
        _field("token_secret", "Token secret", "Or the password of a Proxmox user.", secret=True),
        _field("ca", "Cluster CA", "The text of pve-root-ca.pem.", multiline=True),
        _field(
            "ledger_url",
            "Ledger URL",
            "postgresql://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded.",
            secret=True,
        ),
        _field("ledger_ca", "Ledger CA", "As PEM, if the database has TLS.", multiline=True),
        _field("ledger_cert", "Ledger client certificate", "As PEM.", multiline=True),
        _field("ledger_key", "Ledger client key", "As PEM.", multiline=True, secret=True),
        _field(
            "provision_secret",
            "Provisioning secret",
            "Needed if the site has provisioning steps.",
            secret=True,
        ),
    ],
    "required": ["identity", "site", "token_secret", "ledger_url"],
}

INJECTORS = {
    "file": {
        "template.site": "{{ site }}",
        "template.people": "{{ people }}",
        "template.ca": "{{ ca }}",
        "template.ledger_ca": "{{ ledger_ca }}",
        "template.ledger_cert": "{{ ledger_cert }}",
        "template.ledger_key": "{{ ledger_key }}",
        "template.provision_secret": "{{ provision_secret }}",
    },
    "env": {
        IDENTITY_VARIABLE: "{{ identity }}",
        "TENURE_CONFIG": "{{ tower.filename.site }}",
        "TENURE_PEOPLE_FILE": "{{ tower.filename.people }}",
        "TENURE_CA_FILE": "{{ tower.filename.ca }}",
        "TENURE_PROVISION_SECRET_FILE": "{{ tower.filename.provision_secret }}",
        "TENURE_LEDGER": "{{ ledger_url }}",
        "TENURE_LEDGER_CA_FILE": "{{ tower.filename.ledger_ca }}",
        "TENURE_LEDGER_CERT_FILE": "{{ tower.filename.ledger_cert }}",
        "TENURE_LEDGER_KEY_FILE": "{{ tower.filename.ledger_key }}",
        "PVE_API_ENDPOINT": "{{ api_url }}",
        "PVE_API_USERNAME": "{{ token_id }}",
        "PVE_API_PASSWORD": "{{ token_secret }}",
    },
}
