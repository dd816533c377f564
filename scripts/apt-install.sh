#!/bin/sh
# Installs Debian packages without starting the services that they bring, now or at the next boot.
set -eu
export DEBIAN_FRONTEND=noninteractive HIQUEUE_NO_SERVICES=1

enabled_services() {
  systemctl list-unit-files --type=service --state=enabled --no-legend 2>/dev/null | cut -d' ' -f1
}

# Packages ask this file before they start a service. Should a kill leave it behind, it still
# forbids nothing to other installs.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
  trap 'rm -f $policy' EXIT
  # shellcheck disable=SC2016
  printf '#!/bin/sh\n[ -z "$HIQUEUE_NO_SERVICES" ] || exit 101\n' >$policy
  chmod +x $policy
fi

before=$(enabled_services)
# One unreachable source fails the update, but need not fail the install.
apt-get update -qq || true
apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
for service in $(enabled_services | grep -E '^(redis|postgresql|beanstalkd)' | grep -vxF "$before"); do
  systemctl disable "$service"
done
