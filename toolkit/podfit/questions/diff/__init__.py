"""What changes between two clusters, or between two answers?"""
