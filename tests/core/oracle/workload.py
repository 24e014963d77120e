"""Random inputs. Each seed draws its own few features, so that rare pairs of them meet often and in small clusters."""

from tests.core.oracle.world import EXPRESSIONS

GIB = 1 << 30
WHERES = [where for where in EXPRESSIONS if where]
RACKS = ["r0", "r1", "r2"]
APPS = ["etl", "web"]
LEAVES = ["default", "prod.a", "prod.b", "dev"]
FEATURES = """queues weight guarantee max user_max preempt shortest queue_where exclusive driver gpu memory licence
    priority where prefer locality deny gang same spread near avoid max_runtime max_running after owner retries once
    command label drain loss reshape agent restrict pause reconfigure resize cancel""".split()  # noqa: SIM905


class Workload:
    def __init__(self, rng, world, size):
        self.rng, self.world = rng, world
        density = rng.choice([0.1, 0.25, 0.5, 0.8])
        self.features = {name for name in FEATURES if rng.random() < density}
        if rng.random() < 0.4:
            self.features |= rng.choice([{"queues", "guarantee"}, {"preempt", "priority"}, {"gang", "max_runtime"}])
        self.names = [f"n{i}" for i in range(70 if size == "wide" else rng.choice([1, 2, 3, 4, 6]))]
        self.counts = [1, 2, 6, 20, 50] if size == "wide" else [1, 1, 2, 3, 6]
        self.backlog = 50 if size == "deep" else 7
        self.beats = {name: self._describe(name) for name in self.names}
        self.requests = 0

    def _with(self, feature, chance=0.35):
        return feature in self.features and self.rng.random() < chance

    def _drawn(self, chance=0.35, **fields):
        """Of `field=(feature, choices)`, some of those whose feature is on."""
        return {name: self.rng.choice(choices) for name, (on, choices) in fields.items() if self._with(on, chance)}

    def _labels(self):
        labels = {"ssd": [""], "spot": [""], "team": ["ml", "db"], "zone": "xyz", "gen": ["9", "10", "11"]}
        return {key: self.rng.choice(values) for key, values in labels.items() if self.rng.random() < 0.6}

    def _describe(self, name):
        more = self._drawn(0.8, gpu=("gpu", [1, 2, 4]), memory=("memory", [4 * GIB, 8 * GIB]), licence=("licence", [2]))
        return {
            "type": "heartbeat",
            "node": name,
            "rack": self.rng.choice(RACKS),
            "resources": {"cpu": self.rng.choice([2, 4, 4, 8]), **more},
            "labels": self._labels(),
            "healthy": not self._with("reshape", 0.1),
            "runs": not self._with("command", 0.2),
            "boot": 0,
        }

    def _places(self):
        places = {
            "nodes": self.rng.sample([*self.names, "n9"], self.rng.randint(1, 2)),
            "racks": [self.rng.choice(RACKS)],
        }
        return {key: places[key] for key in self.rng.choice([["nodes"], ["nodes"], ["racks"], ["nodes", "racks"]])}

    def _queue(self):
        rules = self._drawn(
            0.5,
            weight=("weight", [0.5, 2, 3]),
            guarantee=("guarantee", [{"cpu": 2}, {"cpu": 4}, {"cpu": 4, "gpu": 1}, "25%", "50%"]),
            max=("max", [{"cpu": 4}, {"cpu": 6, "gpu": 2}, "50%"]),
            user_max=("user_max", [{"cpu": 2}, {"cpu": 4}, "25%"]),
            order=("shortest", ["shortest"]),
            promote_after=("shortest", [5, 60]),
        )
        rules |= self._drawn(0.8, preempt=("preempt", [True]))
        return rules | self._drawn(0.15, where=("queue_where", WHERES), max_runtime=("max_runtime", [30]))

    def configure(self):
        config = self._drawn(0.8, driver_where=("driver", WHERES), exclusive=("exclusive", [["team"]]))
        queues = {path: self._queue() for path in ["prod", *LEAVES]}
        return {"type": "configure", "config": config | {"queues": queues}}

    def opening(self):
        return [self.configure(), *self.beats.values()]

    def request(self):
        rng, app = self.rng, self.rng.choice(APPS)
        self.requests += 1
        id, earlier = f"j{self.requests}", list(self.world.requests.values())[-6:]
        more = self._drawn(0.6, gpu=("gpu", [0.25, 0.5, 0.75, 1, 2]), memory=("memory", [GIB, 3 * GIB]))
        more |= self._drawn(licence=("licence", [1]))
        sent = {"type": "request", "app": app, "id": id, "count": rng.choice(self.counts)}
        sent |= {"resources": {"cpu": rng.choice([0.5, 1, 1, 2, 3, 4]), **more}, "grace": rng.choice([0, 5, 5])}
        sent |= self._drawn(
            0.8,
            queue=("queues", LEAVES),
            user=("user_max", ["ann", "bob"]),
            priority=("priority", [-1, 1, 2]),
            max_runtime=("max_runtime", [2, 10, 20, 60, 900]),
        )
        keys, mates = ["node", "rack", "zone"], [{}, {"id": id}, *[{"app": r.app, "id": r.id} for r in earlier[-2:]]]
        company = [{"by": key} | mate for key in keys for mate in [*mates, {"app": rng.choice(APPS)}]]
        sent |= self._drawn(
            role=("driver", ["driver"]),
            where=("where", WHERES),
            prefer=("prefer", WHERES),
            deny=("deny", [self._places()]),
            gang=("gang", [True]),
            same=("same", keys),
            near=("near", company),
            retries=("retries", [1, 2]),
            requeue=("once", [False]),
            command=("command", [["true"]]),
        )
        # With both, whether a gang fits is a matching problem, which the scheduler does not promise to solve.
        sent |= self._drawn(avoid=("avoid", company)) or self._drawn(
            spread=("spread", [{"by": key, "max": most} for key in keys for most in (1, 2)])
        )
        if self._with("max_running") and not sent.get("gang"):
            sent["max_running"] = rng.randint(1, 2)
        if self._with("locality", 0.6):
            sent |= self._places() | {"relax": rng.choice(["none", "rack", "any"])}
        if earlier and self._with("after"):
            chosen = rng.sample(earlier, min(len(earlier), rng.randint(1, 2)))
            sent["after"] = [{"app": r.app, "id": r.id, "on": rng.choice(["success", "any"])} for r in chosen]
        if (own := [r.id for r in earlier if r.app == app]) and self._with("owner"):
            sent["owner"] = rng.choice(own)
        return sent

    def release(self, container):
        exit_code = int(self.rng.random() < 0.2)
        return {"type": "release", "app": container.request.app, "container": container.id, "exit_code": exit_code}

    def _agent_report(self, name):
        there = [each.id for each in self.world.containers.values() if each.node.name == name]
        fates = {id: self.rng.choice(["runs", "runs", "runs", "exited", "gone"]) for id in there}
        running = [id for id in there if fates[id] == "runs"]
        ended = sorted(self.world.issued - set(self.world.containers))
        exited = [{"container": id, "exit_code": self.rng.randint(0, 1)} for id in there if fates[id] == "exited"]
        running += ended[:1] if self.rng.random() < 0.2 else []
        return {"seen": max(0, self.world.seq - self.rng.randint(0, 9)), "running": running, "exited": exited}

    def _node_event(self, feature):
        rng, name = self.rng, self.rng.choice(self.names)
        match feature, rng.randrange(4):
            case "label", _:
                change = rng.choice(
                    [{"set": self._labels()}, {"remove": [*self._labels()]}, {"reset": [*self._labels()]}]
                )
                return {"type": "label", "node": name, **change}
            case "drain", 0:
                return {"type": "drain", "node": name, **rng.choice([{}, {"timeout": 0}, {"timeout": 8}])}
            case "drain", _:
                return {"type": "undrain", "node": name}
            case "loss", 0:
                return {"type": rng.choice(["node_lost", "node_lost", "forget"]), "node": name}
            case "reshape", _:
                self.beats[name] = self._describe(name) | {"boot": self.beats[name]["boot"]}
            case "agent", 0:
                self.beats[name] = self.beats[name] | {"boot": self.beats[name]["boot"] + 1}
            case "agent", 1:
                return self.beats[name] | self._agent_report(name)
        return self.beats[name]

    def _app_event(self, feature, request):
        rng, about = self.rng, {"app": request.app, "id": request.id}
        if feature == "restrict":
            lists = {name: self._places() for name in ("allow", "deny") if rng.random() < 0.4}
            return {"type": "restrict", "app": request.app, **lists}
        if feature == "resize":
            return {"type": "resize", **about, "count": rng.randint(1, 6)}
        some = [each.id for each in self.world.running(request)][:1]
        how = rng.choice([{}, {}, {"keep_running": True}, {"containers": some} if some else {}, {"id": None}])
        return {"type": "cancel", **about, **how}

    def next(self):
        rng, containers = self.rng, list(self.world.containers.values())
        live = [request for request in self.world.requests.values() if not request.status]
        feature = rng.choice(FEATURES[FEATURES.index("label") :] + [None] * 10)
        if self.world.paused and rng.random() < 0.3:
            return {"type": "resume"}
        if feature in self.features:
            if feature == "reconfigure":
                return self.configure()
            if feature == "pause":
                return {"type": rng.choice(["pause", "resume"])}
            if feature not in ("restrict", "resize", "cancel"):
                return self._node_event(feature)
            if live:
                return self._app_event(feature, rng.choice(live))
        if containers and rng.random() < (0.7 if len(live) > self.backlog + 1 else 0.35):
            return self.release(rng.choice([each for each in containers if each.stop] or containers))
        if len(self.world.waiting()) > self.backlog:
            return {"type": "cancel", "app": (stale := rng.choice(self.world.waiting())).app, "id": stale.id}
        return rng.choice(live).sent if live and rng.random() < 0.03 else self.request()
