"""tritonpack"""
