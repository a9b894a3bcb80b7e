"""How a campaign obeys a person: hints, added programs, bans, pauses, and a scorer that has been mended.

`sending.py` hands a command to the campaign's one writer. `commands.py` and `standing.py` carry it out in the
store, and so serve a stopped campaign too. `helm.py` keeps a running launch in step with those changes, and
`backlog.py` scores the programs that they bring.
"""
