---
argument_specs:
  main:
    short_description: Install, configure and start the Zabbix agent
    description: For the Debian and RHEL families, from the package sources that the host has.
    options:
      zabbix_server:
        description: The servers that may query the agent, separated by commas.
        type: str
        required: true
      zabbix_agent_server_active:
        description: The servers for active checks. The default is O(zabbix_server). Empty turns them off.
        type: str
      zabbix_agent_hostname:
        description: The host's name in Zabbix. The default is the VM's name.
        type: str
      zabbix_agent_port:
        description: The port that the agent listens on, from 1024 to 32767.
        type: int
        default: 10050
      zabbix_agent_epel:
        description: On the RHEL family, install C(epel-release) first. Turn it off on RHEL itself.
        type: bool
        default: true
      zabbix_agent_settings:
        description: More keys of C(zabbix_agentd.conf).
        type: dict
        default: {}
