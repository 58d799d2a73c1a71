"""RegSet: regexes as instructions (Finlayson, Richardson, Sabharwal and Clark, EMNLP 2022).

A model reads a regex and a string, such as `(a*b)* aabab`, and answers whether they match.
"""
