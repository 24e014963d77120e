"""Promises over time: reservations and maintenance windows.

| Part | Modules |
|---|---|
| the book | `when` (intervals that may recur), `claims` (who has which node when), `seating`, `timeline`, `drawing` |
| facts | `folding`, `records` |
| search | `usable` (a stage's nodes), `draft` and `exhaustive` (onto nodes), `starts` and `planner` (in time) |
| policy | `policy` (what `decide` calls), `promises`, `refusal`, `repair`, `enforce` |
| reading | `view`, `invariants` |
"""
