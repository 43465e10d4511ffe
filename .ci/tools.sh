# shellcheck shell=bash
# What .ci/run needs of the machine.

golangci_version=2.12.2

# Not under $HOME: the user that runs PostgreSQL in root's place must read it.
export FERMATA_CI_TOOLS=${FERMATA_CI_TOOLS:-/opt/fermata-ci}

# Compiling is much of a first run. With the same flags for every go command, each package is
# compiled once: without debug information, and the huge provider SDKs without optimisation.
# SQLite is translated C, and keeps its memory where the race detector does not look, so only
# its driver gets the detector's checks. The SDKs need them: the linker may pick their copy of
# a generic type such as sync.Map for the whole program.
# shellcheck disable=SC2089,SC2090 # it is go that reads the quotes
compile_once() {
	local quick='-dwarf=false' packages
	GOFLAGS="$(go env GOFLAGS) -race -gcflags=all=$quick '-gcflags=modernc.org/...=$quick -d=checkptr=0'"
	for packages in github.com/openai/... github.com/anthropics/...; do
		GOFLAGS+=" '-gcflags=$packages=$quick -N -l'"
	done
	for packages in modernc.org/sqlite/lib modernc.org/libc/... modernc.org/memory; do
		GOFLAGS+=" '-gcflags=$packages=$quick -race=false'"
	done
	export GOFLAGS
}

have() { command -v "$1" >/dev/null; }

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# PostgreSQL refuses to run as root.
as_server() {
	if ((EUID == 0)); then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

apt_install() {
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

conda_install() {
	micromamba create -y -q -p "$FERMATA_CI_TOOLS/$1" -c conda-forge "${@:2}"
}

install_tools() {
	local missing=() program
	PATH=$PATH:/usr/sbin
	[[ -w $FERMATA_CI_TOOLS ]] || mkdir -p "$FERMATA_CI_TOOLS" 2>/dev/null || as_root install -d -o "$EUID" "$FERMATA_CI_TOOLS"
	for program in gcc pgbouncer chromium shellcheck; do
		have "$program" || missing+=("$program")
	done
	have gcc || missing+=(libc6-dev) # for the race detector
	((${#missing[@]} == 0)) || apt_install "${missing[@]}"
	install_postgres
	install_golangci
}

# Debian has pgvector only from release 13 on, so conda-forge comes first.
install_postgres() {
	if [[ -n ${FERMATA_TEST_POSTGRES_BIN:-} ]]; then
		return
	elif have micromamba; then
		FERMATA_TEST_POSTGRES_BIN=$FERMATA_CI_TOOLS/postgres/bin
		[[ -x $FERMATA_TEST_POSTGRES_BIN/initdb ]] || conda_install postgres postgresql pgvector
	else
		compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
		local major
		major=$(find /usr/lib/postgresql -name initdb | cut -d/ -f5 | sort -n | tail -1)
		FERMATA_TEST_POSTGRES_BIN=/usr/lib/postgresql/$major/bin
		[[ -f /usr/share/postgresql/$major/extension/vector.control ]] || apt_install "postgresql-$major-pgvector"
	fi
	export FERMATA_TEST_POSTGRES_BIN
}

install_golangci() {
	local name=golangci-lint-$golangci_version
	local bin=$FERMATA_CI_TOOLS/$name/bin
	PATH=$bin:$PATH
	if [[ ! -x $bin/golangci-lint ]] && ! { have micromamba && conda_install "$name" "golangci-lint=$golangci_version"; }; then
		GOBIN=$bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
	fi
}

# One server for all test binaries, unless FERMATA_TEST_POSTGRES names another.
start_postgres() {
	[[ -z ${FERMATA_TEST_POSTGRES:-} ]] || return 0
	local bin=$FERMATA_TEST_POSTGRES_BIN port
	postgres_dir=$(mktemp -d)
	((EUID != 0)) || chown nobody "$postgres_dir"
	as_server "$bin/initdb" -D "$postgres_dir/data" -U fermata -A trust -E UTF8 --no-locale --no-sync >/dev/null
	for port in {25432..25441}; do
		if as_server "$bin/pg_ctl" start -s -w -D "$postgres_dir/data" -l "$postgres_dir/log" \
			-o "-h 127.0.0.1 -p $port -k $postgres_dir -N 500"; then
			export FERMATA_TEST_POSTGRES="postgres://fermata@127.0.0.1:$port/postgres?sslmode=disable"
			return
		fi
	done
	cat "$postgres_dir/log" >&2
	return 1
}

stop_postgres() {
	[[ -n ${postgres_dir:-} ]] || return 0
	as_server "$FERMATA_TEST_POSTGRES_BIN/pg_ctl" stop -s -m immediate -D "$postgres_dir/data" || true
	rm -rf "$postgres_dir"
}
