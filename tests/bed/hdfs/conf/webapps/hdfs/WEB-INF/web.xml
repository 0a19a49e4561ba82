<web-app version="2.4" xmlns="http://java.sun.com/xml/ns/j2ee"/>
