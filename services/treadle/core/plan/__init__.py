"""Promises over time: reservations and maintenance windows.

| Part | Modules |
|---|---|
| the book | `when` (intervals that may recur), `claims` (who has which node when), `book` (what is near or open) |
| for placement | `timeline` (its questions), `seating` (one node), `drawing`, `clearing`, `barred` |
| facts and snapshots | `folding`, `dumping`, `records` |
| search onto nodes | `usable` (a stage's nodes), `draft` (undo log), `pack`, `exhaustive` |
| search in time | `starts`, `planner` |
| policy | `policy` (what `decide` calls), `promises`, `refusal`, `repair`, `enforce`, `commit` |
| reading | `view`, `invariants` |
"""
