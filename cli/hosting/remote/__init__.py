"""Runs a chat model on an OpenAI-compatible server that the user names with `--remote`.

`chat.py` has the backend. It has `wording.py` write each request, `server.py` send it, and
`answers.py` make events of the reply. `forms.py` asks for choices and schemas, and checks them.
"""
