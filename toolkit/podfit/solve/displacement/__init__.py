"""What the questions about losing nodes or devices share: can their pods be placed again?"""
