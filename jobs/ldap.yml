---
# An LDAP service in two instances of five VMs. The metadata gives the inventory its groups.
name: ldap
defaults:
  image: debian-13
  size: small
  meta: {service: ldap}

x-dev: &dev {instance: dev}
x-prod: &prod {instance: prod}
x-replica: &replica {component: ldap, subcomponent: roldap}
x-primary: &primary {component: ldap, subcomponent: rwldap}

vms:
  - {name: dev-front-1, network: dev, meta: {<<: *dev, component: front, fostack: 1}}
  - {name: dev-front-2, network: dev, meta: {<<: *dev, component: front, fostack: 2}}
  - {name: dev-ro-1, network: dev, meta: {<<: [*dev, *replica], fostack: 1}}
  - {name: dev-ro-2, network: dev, meta: {<<: [*dev, *replica], fostack: 2}}
  - {name: dev-rw, network: dev, meta: {<<: [*dev, *primary]}}

  - {name: prod-front-1, network: infra, meta: {<<: *prod, component: front, fostack: 1}}
  - {name: prod-front-2, network: infra, meta: {<<: *prod, component: front, fostack: 2}}
  - {name: prod-ro-1, network: infra, meta: {<<: [*prod, *replica], fostack: 1}}
  - {name: prod-ro-2, network: infra, meta: {<<: [*prod, *replica], fostack: 2}}
  - {name: prod-rw, network: infra, cores: 2, disk: 30G, meta: {<<: [*prod, *primary]}}
