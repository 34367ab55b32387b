"""The manual's rules, carried out one command at a time, for the database to be compared with."""

from collections import defaultdict


class Model:
    def __init__(self, commands):
        self.owners, self.seats, self.topics, self.withdrawn = {}, {}, {}, set()
        self.versions, self.cancelled = defaultdict(list), set()
        self.removals = defaultdict(set)  # For each message, those issued after its first version.
        for command in commands:
            self._apply(command)

    def _apply(self, command):
        member, group, token = map(command.get, ("member_id", "group_id", "token"))
        match command["type"]:
            case "device.register":
                self.owners[token] = member
                self.withdrawn.discard(member)
            case "device.remove" if self.owners.get(token) == member:
                del self.owners[token]
            case "group.join":
                self.seats[group, member] = True
                self.topics[group] = command["topic"] or self.topics.get(group, f"of {group}")
                self.withdrawn.discard(member)
            case "group.leave":
                self.seats[group, member] = False
            case "group.close":
                self.seats |= {seat: False for seat in self.seats if seat[0] == group}
            case "member.withdraw":
                self.seats |= {seat: False for seat in self.seats if seat[1] == member}
                self.owners = {key: owner for key, owner in self.owners.items() if owner != member}
                self.withdrawn.add(member)
            case "message.schedule":
                self.versions[command["message_id"]].append(command)
            case "message.cancel":
                self.cancelled.add(command["message_id"])
        if command["type"] in ("group.leave", "group.close", "member.withdraw"):
            for message in self.versions:
                self.removals[message].add((group, member))

    def _topics_of(self, token):
        return {
            self.topics[group]
            for (group, member), seated in self.seats.items()
            if seated and member == self.owners.get(token)
        }

    def _dismissed(self, message):
        for version in self.versions[message]:
            group, member, about = map(version.get, ("group_id", "member_id", "about_member_id"))
            if self.removals[message] & {
                (group, None),
                (group, about),
                (None, member),
                (None, about),
            }:
                return True
        if message in self.cancelled or about in self.withdrawn:
            return True
        if member:
            return member not in self.owners.values()
        seats = {who: seated for (where, who), seated in self.seats.items() if where == group}
        return not (any(seats.values()) and seats.get(about, True))

    def _reaches(self, version, token):
        if group := version.get("group_id"):
            return self.topics[group] in self._topics_of(token)
        return self.owners.get(token) == version["member_id"]

    def play_out(self, tokens):
        """Each message's final state, and each device's pushes and number of topics."""
        states = [(m, "DISMISSED" if self._dismissed(m) else "DONE") for m in sorted(self.versions)]
        sent = [self.versions[message][-1] for message, state in states if state == "DONE"]
        pushes = {
            token: [(v["message_id"], str(v["data"]["n"])) for v in sent if self._reaches(v, token)]
            for token in tokens
        }
        return states, pushes, {token: len(self._topics_of(token)) for token in tokens}
