"""Everything about transcription that does not depend on which model recognizes the words.

    audio/ -> windows -> a Recognizer -> timed words -> speakers/ -> writer.py -> the streamers

recordings.py drives this for a finished recording, and live/ for audio that is still arriving.
A model plugs in through recognizer.py.
"""
