"""What changes, over many what-ifs?"""
